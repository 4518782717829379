package runner_test

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/builtin"
)

// tiny is the smallest runner. Each line of its tiny.tasks is a task, which prints its own name.
type tiny struct{ project *runner.Project }

const tinyProgram = `#!/bin/sh
case $1 in
--version) echo 1.0.0 ;;
--list) cat tiny.tasks ;;
*) echo "$1" ;;
esac
`

var tinySpec = runner.Spec{
	Name: "tiny", MinVersion: "1.0.0",
	Files: runner.FileNames{Main: "tiny.tasks", IsConfig: func(name string) bool { return name == "tiny.tasks" }},
	Obeys: func(variable string) bool { return strings.HasPrefix(variable, "TINY_") },
	IsRoot: func(w *files.Watch, dir string) bool {
		exists, _ := w.Kind(filepath.Join(dir, "tiny.tasks"))
		return exists
	},
	New: func(p *runner.Project) runner.Runner { return tiny{p} },
}

func (r tiny) Find() (string, error) {
	f, err := r.project.Add(filepath.Join(r.project.Root, "tiny.tasks"), runner.Use{Runner: "tiny"})
	if f == nil {
		return "", err
	}
	return f.FoundAt, nil
}

func (tiny) Prepare(*runner.Call) error { return nil }

func (r tiny) List(ctx context.Context, program string) (listing runner.Listing, err error) {
	own := func(f *runner.FoundFile) bool { return f.Runner == "tiny" }
	out, err := r.project.Ask(ctx, r.project.Call(own, program, "--list"))
	for name := range strings.FieldsSeq(string(out)) {
		listing.Tasks = append(listing.Tasks, wire.Task{Name: name, Argv: []string{"tiny", name}})
	}
	// The program pastes no value into a script, so it refuses none and has no advice to give.
	listing.Check = func(context.Context, *runner.Trial) error { return nil }
	return listing, err
}

func (tiny) Templates([]*runner.FoundFile) runner.Templates { return runner.Templates{} }

func TestAnotherRunnerNeedsOnlyItsSpec(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{"tiny.tasks": "greet\n", "../../bin/tiny": tinyProgram})
	registry := append(builtin.Runners(), tinySpec)
	if watch := new(files.Watch); !registry.IsRoot(watch, w.Root) || builtin.Runners().IsRoot(watch, w.Root) {
		t.Error("its file should make a root, and only where it is registered")
	}

	w.write(fixture.Files{"justfile": "set dotenv-load\nj:\n", ".env": "TINY_SHELL=x\n"})
	config, err := registry.Load(t.Context(), w.Host, runner.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{".env override", "justfile", "tiny.tasks"}, w.paths(config)); diff != "" {
		t.Errorf("its file, and a dotenv file with its variable, need trust: %s", diff)
	}
	if err := config.CheckArguments(t.Context(), "tiny", "greet", runner.Inputs{Args: []string{"a; b"}}, nil); err != nil {
		t.Errorf("its own check should decide: %v", err)
	}
	w.wantOutput(config, "greet\n", "greet")
}
