package policy

import (
	"slices"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
)

func mustFind(t *testing.T, p *Policy, name string) *wire.Task {
	t.Helper()
	task, err := p.Find(name)
	if err != nil {
		t.Fatal(err)
	}
	return task
}

func TestCommandTaskKeepsItsTableToItself(t *testing.T) {
	p := testPolicy(t, "[tasks.test]\nrun = [\"make\", \"test\"]\ndir = \"./a b/\"\nnetwork = [\"*\"]\n[tasks.\"just:test\"]\nenv = [\"A\"]", AgentOnly)
	command, recipe := mustFind(t, p, "command:test"), mustFind(t, p, "just:test")
	if got := p.Terms(command).Grants; len(got.Network) != 1 || got.Env != nil || command.Dir != "a b" {
		t.Errorf("the command task %+v has %+v", command, got)
	}
	if got := p.Terms(recipe).Grants; got.Network != nil || len(got.Env) != 1 {
		t.Errorf("the recipe has %+v", got)
	}
	if _, err := p.Find("test"); !wire.Is(err, wire.AmbiguousTask) || p.Strays() != nil {
		t.Errorf("got %v, and the strays %q", err, p.Strays())
	}
}

func TestCommandTaskIsOpenUnlessAListClosesIt(t *testing.T) {
	for lists, open := range map[string]bool{``: true, `allow = ["p*"]`: true, `allow = []`: false, `deny = ["command:*"]`: false} {
		if _, err := testPolicy(t, lists+"\n[tasks.pack]\nrun = [\"tar\"]", AgentOnly).Find("pack"); (err == nil) != open {
			t.Errorf("with %q: %v", lists, err)
		}
	}
}

func TestCommandTaskTakesWordsOnlyWithArgs(t *testing.T) {
	p := testPolicy(t, "[tasks.any]\nrun = [\"echo\"]\nargs = true\n[tasks.none]\nrun = [\"echo\"]", AgentOnly)
	words := []string{"--", "-x", "", "$(a) 'b'\r\nc", "--y=é"}
	if got, err := BindWords(mustFind(t, p, "any"), words); err != nil || !slices.Equal(got, words) {
		t.Errorf("got %q, %v", got, err)
	}
	for name, word := range map[string]string{"any": "a\x00", "none": "a"} {
		if _, err := BindWords(mustFind(t, p, name), []string{word}); !wire.Is(err, wire.InvalidArgument) {
			t.Errorf("%s with %q: %v", name, word, err)
		}
	}
}

func TestBadCommandTasksSayWhatToDo(t *testing.T) {
	for content, want := range map[string]string{
		"[tasks.a]\nrun = []":                                            "no program in run",
		"[tasks.a]\nrun = [\"\"]":                                        "no program in run",
		"[tasks.a]\nrun = \"make test\"":                                 "line 2: this key takes no string: give it a list in [brackets]",
		"[tasks.a]\nrun = [\"a\\u0000\"]":                                "NUL",
		"[tasks.a]\nrun = [\"a\"]\ndir = \"b/../..\"":                    "name a folder inside it",
		"[tasks.a]\nrun = [\"a\"]\ndir = \"/b\"":                         "name a folder inside it",
		"[tasks.a]\nrun = [\"a\"]\nargs = [\"b\"]":                       "true or false",
		"[tasks.a]\ndir = \"b\"":                                         "add run",
		"[tasks.a]\nrunn = [\"a\"]":                                      `the nearest is "run"`,
		"[tasks.\"just:a\"]\nrun = [\"a\"]":                              "rename it",
		"[tasks.\"\"]\nrun = [\"a\"]":                                    "by that name",
		"[defaults]\nrun = [\"a\"]":                                      "put it under [tasks.NAME]",
		"[exec]\ndir = \"a\"":                                            "put it under [tasks.NAME]",
		"[tasks.a]\nrun = [\"a\"]\n[tasks.\"command:a\"]\nrun = [\"b\"]": "keep one",
	} {
		if _, err := ParseFile([]byte(content)); !wire.Is(err, wire.InvalidConfig) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngives %v, want %q", content, err, want)
		}
	}
}
