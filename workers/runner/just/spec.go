// Package just is the runner for the recipes of a justfile.
//
// It asks the real just for the recipes, and reads the source only for what just does not say. It
// must run no project code before a person has trusted the files that it found.
package just

import (
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/just/justfile"
)

// Name is the runner's name, and its program's.
const Name = "just"

var (
	obeyed = lazy.Regexp(`^JUST_\w`)
	// templateRead matches a template's reading of a variable. It captures no name that is computed.
	templateRead = lazy.Regexp(`\b(?:env|env_var|env_var_or_default)\s*\(\s*(?:x?["']+(\w+)["']+\s*[,)])?`)
)

// Spec declares the runner.
func Spec() runner.Spec {
	return runner.Spec{
		Name:       Name,
		MinVersion: "1.40.0",
		Website:    "https://just.systems",
		Files: runner.FileNames{
			Main:     "justfile",
			IsConfig: func(name string) bool { return isJustfile(name) || name != ".just" && strings.HasSuffix(name, ".just") },
		},
		Obeys:  obeyed().MatchString,
		IsRoot: func(w *files.Watch, dir string) bool { return len(justfilesIn(w, dir)) > 0 },
		Choose: choose,
		New:    func(p *runner.Project) runner.Runner { return &just{project: p} },
	}
}

func isJustfile(name string) bool {
	return strings.EqualFold(name, "justfile") || strings.EqualFold(name, ".justfile")
}

func justfilesIn(w *files.Watch, dir string) []string {
	names, _ := w.List(dir, isJustfile)
	return names
}

func (*just) Templates(own []*runner.FoundFile) (t runner.Templates) {
	for _, f := range own {
		t.AddReads(f.Uncommented(), templateRead())
		t.Texts = append(t.Texts, justfile.Scan(f.Content).Texts...)
	}
	return t
}
