package mise

import (
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/mise/misefile"
)

var (
	templateTag = lazy.Regexp(`(?s)\{[{%].*?[}%]\}`)
	// templateRead matches a template's reading of a variable. It captures no name if that is
	// computed, or if the template takes all of env.
	templateRead     = lazy.Regexp(`\bget_env\s*\((?:[^()]*?name\s*=\s*["'](\w+)["']\s*[,)])?|\b(?:env|vars)(?:\.(\w+)|\[(?:["'](\w+)["']\])?)|[\s={]env\s*(?:\||-?[%}]\})`)
	templateArgument = lazy.Regexp(`\b(?:usage\b|(?:arg|option|flag)\s*\()`)
)

func (m *mise) Templates(own []*runner.FoundFile) (t runner.Templates) {
	pastesArguments, setsArguments := false, false
	for _, f := range own {
		tags := strings.Join(templateTag().FindAllString(string(f.Content), -1), "\n")
		// A template's quotes may be escaped, as it lies in a TOML string.
		tags = strings.ReplaceAll(tags, `\"`, `"`)
		t.AddReads(tags, templateRead())
		t.Texts = append(t.Texts, tags)
		pastesArguments = pastesArguments || templateArgument().MatchString(tags)
		if m.sourced[f.FoundAt] {
			t.Texts = append(t.Texts, f.Uncommented())
		}
		if config := m.parsed[f.FoundAt]; config != nil {
			t.Texts = append(t.Texts, config.Environment.Texts...)
			setsArguments = setsArguments || config.Environment.SetsArguments
		}
	}
	t.ReadsIndirectly = pastesArguments && setsArguments
	return t
}

// defused returns a call in which mise takes the config's templates for plain text. In safe mode
// one template that needs a variable or a command fails a whole listing, so this is the second
// try of every question. [misefile.Restore] puts the templates back into the answer.
func defused(call runner.Call) runner.Call {
	call.Pins = slices.Clone(call.Pins)
	for i := range call.Pins {
		call.Pins[i].Content = misefile.Defuse(call.Pins[i].Content)
	}
	return call
}
