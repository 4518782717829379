package setup

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/textfile"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/setup/edits"
	"github.com/runclerk/runclerk/ops/setup/entrypoints"
	"github.com/runclerk/runclerk/orchestrator/policy"
)

// maxTasks keeps a proposal short enough to read. A shell command reaches the other entry points.
const maxTasks = 12

// usualNames are the tasks that agents ask for most, so they are proposed first.
var usualNames = []string{"test", "build", "lint", "check", "typecheck", "fmt", "format", "vet", "dev", "clean"}

// shippingWords start the names of tasks that need credentials, and so would fail with the grants that we propose.
var shippingWords = []string{"deploy", "release", "publish", "push", "install", "uninstall", "docker"}

// rank orders entries: the usual names, the kinds of test, plain names, compound ones, and last those that ship.
func rank(e entrypoints.Entry) int {
	first := e.Name
	if i := strings.IndexAny(first, "-_:./"); i >= 0 {
		first = first[:i]
	}
	switch others := len(usualNames); {
	case slices.Contains(usualNames, e.Name):
		return slices.Index(usualNames, e.Name)
	case slices.Contains(shippingWords, first):
		return others + 3
	case first == "test":
		return others
	case first == e.Name:
		return others + 1
	default:
		return others + 2
	}
}

// A Proposal is what a project's runclerk.toml needs so that all of an agent's work can go through runclerk.
type Proposal struct {
	root    string
	entries []entrypoints.Entry
	taken   []string
	// Notes say which files could not be read.
	Notes []string
}

// Propose reads a project, and runs none of its code. taken has the names of the tasks that it has already.
func Propose(root string, taken []string) (*Proposal, error) {
	project, err := os.OpenRoot(root) // So that no symlink brings another file's text into the proposal.
	if err != nil {
		return nil, err
	}
	defer project.Close()
	entries, problems := entrypoints.Find(project.FS())
	p := &Proposal{root: root, entries: entries, taken: taken}
	for _, problem := range problems {
		p.Notes = append(p.Notes, problem.Error())
	}
	return p, nil
}

// Change returns the addition to runclerk.toml. A file that has [exec] is the person's to keep up, and gets none.
func (p *Proposal) Change() edits.Change {
	return edits.Change{Path: filepath.Join(p.root, wire.PolicyFile), Purpose: "opens shell commands, in the sandbox", Add: p.add, Remove: edits.RemoveTables}
}

func (p *Proposal) add(text string) (string, error) {
	file, err := policy.ParseFile([]byte(text))
	if err != nil || file.Exec != nil {
		return text, err
	}
	var tables []string
	// A grant under [defaults] would reach the tasks that the file has already.
	ownGrant := RegistriesGrant
	if text == "" {
		tables, ownGrant = append(tables, "[defaults]\n"+RegistriesGrant), ""
	} else if file.Defaults.Network != nil {
		ownGrant = ""
	}
	tables = append(tables, "[exec] # any shell command, in the sandbox\n"+ownGrant+narrowings(file.Defaults))
	if file.Allow == nil { // Otherwise they would be closed.
		for _, entry := range p.tasks(file) {
			tables = append(tables, taskTable(entry)+ownGrant)
		}
	}
	if text != "" {
		text = display.EndLine(text) + "\n"
	}
	text += strings.Join(tables, "\n")
	if _, err := policy.ParseFile([]byte(text)); err != nil {
		return "", fmt.Errorf("it cannot take more tables as it is written, so add [exec] to it yourself: %w", err)
	}
	return text, nil
}

// narrowings returns the lines that keep from shell commands those defaults that would let any
// command out of the sandbox, or make every one wait.
func narrowings(defaults policy.Table) (lines string) {
	terms := defaults.Terms()
	for _, n := range []struct {
		needed bool
		line   string
	}{
		{terms.Grants.Unconfined, `sandbox = "on"`},
		{terms.Grants.GitWrite, `git = "read"`},
		{len(terms.Grants.Sockets) > 0, "sockets = []"},
		{len(terms.Grants.Secrets) > 0, "secrets = []"},
		{len(terms.Concurrency) > 0, `concurrency = ""`},
	} {
		if n.needed {
			lines += n.line + "\n"
		}
	}
	return lines
}

// tasks returns the entries to propose, each under a name that no other task has.
func (p *Proposal) tasks(file *policy.File) (chosen []entrypoints.Entry) {
	taken := map[string]bool{}
	for _, name := range p.taken {
		taken[name] = true
	}
	for name := range file.Tasks {
		taken[name] = true
	}
	for _, entry := range slices.SortedStableFunc(slices.Values(p.entries), func(a, b entrypoints.Entry) int { return cmp.Compare(rank(a), rank(b)) }) {
		if taken[entry.Name] {
			entry.Name = entry.Tool + "-" + entry.Name
		}
		if !taken[entry.Name] && len(chosen) < maxTasks {
			taken[entry.Name], chosen = true, append(chosen, entry)
		}
	}
	return chosen
}

func taskTable(entry entrypoints.Entry) string {
	words := make([]string, len(entry.Run))
	for i, word := range entry.Run {
		words[i] = textfile.TOMLString(word)
	}
	table := fmt.Sprintf("[tasks.%s]\nrun = [%s]\n", textfile.TOMLKey(entry.Name), strings.Join(words, ", "))
	if entry.Description != "" {
		table += "description = " + textfile.TOMLString(entry.Description) + "\n"
	}
	if entry.TakesArgs {
		table += "args = true\n"
	}
	if entry.Confirms {
		table += "approval = true\n"
	}
	return table
}
