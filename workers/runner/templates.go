package runner

import (
	"regexp"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/lazy"
)

// Templates is what a runner's templates may take from the environment and paste into a script.
// It decides which dotenv files need trust, so a runner errs towards more.
type Templates struct {
	// Reads holds the names of the variables that templates read, and the commands whose output they take in.
	Reads []string
	// ReadsAny is set if a template computes a variable's name, or takes the whole environment.
	ReadsAny bool
	// ReadsIndirectly is set if a variable can reach a template that does not read it, such as through an argument.
	ReadsIndirectly bool
	// Texts holds the parts of the config where one variable can be made from another.
	Texts []string
}

// anyVariable stands for a name that a template computes.
const anyVariable = ""

var (
	// templateCommand matches a command whose output a template takes in: backquotes, shell() or exec().
	templateCommand = lazy.Regexp("(?s:```.*?```)|`[^`\n]*`|\\b(?:shell|exec)\\s*\\(.*")
	word            = lazy.Regexp(`\w+`)
	commentLine     = lazy.Regexp(`(?m)^#.*`)
)

// AddReads records what some templates read. The pattern matches the reading of a variable, and
// its groups hold the name. A match with no name counts as reading any variable.
func (t *Templates) AddReads(templates string, read *regexp.Regexp) {
	for _, match := range read.FindAllStringSubmatch(templates, -1) {
		name := strings.Join(match[1:], "")
		t.ReadsAny = t.ReadsAny || name == anyVariable
		t.Reads = append(t.Reads, name)
	}
	t.Reads = append(t.Reads, templateCommand().FindAllString(templates, -1)...)
}

// Uncommented returns the file's content without the lines that start with #.
func (f *File) Uncommented() string { return commentLine().ReplaceAllString(string(f.Content), "") }

// templateVariables returns the variables that the config's templates may paste into a script.
//
// It does not trace one variable into another. Instead, if any template reads the environment, it returns every word in
// the parts of the config where a variable can be read. A script's own "$NAME" does not count, since the shell keeps
// that as text.
func (p *Project) templateVariables() map[string]bool {
	byRunner := map[string][]*FoundFile{}
	for _, f := range p.Files {
		if f.Role != events.RoleData || f.Supplied {
			byRunner[f.Runner] = append(byRunner[f.Runner], f)
		}
	}
	var texts []string
	reads := false
	for _, r := range p.runners {
		templates := r.runner.Templates(byRunner[r.spec.Name])
		if templates.ReadsAny {
			return map[string]bool{anyVariable: true}
		}
		reads = reads || len(templates.Reads) > 0 || templates.ReadsIndirectly
		texts = slices.Concat(texts, templates.Reads, templates.Texts)
	}
	names := map[string]bool{}
	if reads {
		for _, name := range word().FindAllString(strings.Join(texts, "\n"), -1) {
			names[name] = true
		}
	}
	return names
}
