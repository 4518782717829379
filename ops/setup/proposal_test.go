package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/ops/setup/edits"
)

func propose(t *testing.T, project fixture.Files, policyText string, taken ...string) string {
	t.Helper()
	root := t.TempDir()
	fixture.Write(t, root, project)
	proposal, err := Propose(root, taken)
	if err != nil {
		t.Fatal(err)
	}
	text, err := proposal.Change().Add(policyText)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestAProposalForANewProject(t *testing.T) {
	project := fixture.Files{
		"Makefile":     ".PHONY: docs test\ndocs:\ntest: ## Run \"all\" of them\n",
		"package.json": `{"scripts": {"test": "jest", "test:e2e": "a && b"}}`,
		"Taskfile.yml": "tasks: {drop: {prompt: Sure}}",
	}
	want := `[defaults]
network = ["registries"]

[exec] # any shell command, in the sandbox

[tasks.test]
run = ["make", "test"]
description = "Run \"all\" of them"

[tasks.npm-test]
run = ["npm", "run", "test", "--"]
description = "jest"
args = true

[tasks."test:e2e"]
run = ["npm", "run", "test:e2e", "--"]
description = "a && b"
args = true

[tasks.make-docs]
run = ["make", "docs"]

[tasks.drop]
run = ["task", "--exit-code", "--yes", "drop"]
approval = true
`
	if got := propose(t, project, "", "docs"); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestAProposalGivesExistingTasksNothingAndKeepsRiskyDefaultsFromCommands(t *testing.T) {
	mine := "# Mine.\n[defaults]\nsandbox = 'off'\nsecrets = ['TOKEN']"
	want := mine + "\n\n[exec] # any shell command, in the sandbox\nnetwork = [\"registries\"]\nsandbox = \"on\"\nsecrets = []\n"
	got := propose(t, nil, mine)
	if got != want {
		t.Errorf("got:\n%s", got)
	}
	if again := propose(t, fixture.Files{"go.mod": ""}, got); again != got {
		t.Errorf("a file with [exec] became:\n%s", again)
	}
}

func TestAProposalIsShortAndHasTheUsualTasks(t *testing.T) {
	var makefile strings.Builder
	makefile.WriteString(".PHONY: release docs test-unit\nrelease:\n")
	for i := range 100 {
		fmt.Fprintf(&makefile, "build-%d: ## One of many\n", i)
	}
	got := propose(t, fixture.Files{"Makefile": makefile.String() + "test docs test-unit:\n"}, "")
	if strings.Count(got, "[tasks.") != maxTasks || strings.Contains(got, "release") {
		t.Errorf("got:\n%s", got)
	}
	for _, name := range []string{"test", "test-unit", "docs"} {
		if !strings.Contains(got, "[tasks."+name+"]") {
			t.Errorf("%s is missing from:\n%s", name, got)
		}
	}
}

func TestAProposalQuotesNoFileOutsideTheProject(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	fixture.Write(t, outside, fixture.Files{"notes": "test: ## private\n"})
	if err := os.Symlink(filepath.Join(outside, "notes"), filepath.Join(root, "Makefile")); err != nil {
		t.Fatal(err)
	}
	proposal, err := Propose(root, nil)
	if err != nil || len(proposal.entries) > 0 {
		t.Errorf("got %+v and %v", proposal, err)
	}
}

func TestRemovingAProposalKeepsThePersonsOwnTables(t *testing.T) {
	const before, ours, later = "deny = ['x']\n", "\n[exec]\n", "[tasks.mine]\napproval = true\n"
	if got, err := edits.RemoveTables("# New.\n"+before+ours+"\n"+later, before, before+ours); err != nil || got != "# New.\n"+before+"\n"+later {
		t.Errorf("got %q and %v", got, err)
	}
	if got, err := edits.RemoveTables(before+ours+"network = ['*']\n", before, before+ours); err == nil {
		t.Errorf("a grant of [exec] was left to another table:\n%s", got)
	}
}
