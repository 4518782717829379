package policy

import (
	"slices"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
)

func argumentTasks() map[string]*wire.Task {
	return map[string]*wire.Task{
		"none":  {Name: "none"},
		"extra": {Name: "extra", TakesExtra: true},
		"build": {Name: "build", Parameters: []wire.Parameter{
			{Name: "target", Required: true},
			{Name: "mode", Default: new("a b")},
			{Name: "computed"},
			{Name: "rest", Variadic: true},
		}},
		"deploy": {Name: "deploy", Runner: "mise", EndOptions: true, Reserved: []string{"--help"}, Parameters: []wire.Parameter{
			{Name: "where"},
			{Name: "level", Long: "level", Short: "l", Choices: []string{"low", "high"}},
			{Name: "note", Long: "note"},
			{Name: "size", Short: "s"},
			{Name: "force", Long: "force", Switch: true},
		}},
	}
}

type bindOutcome struct {
	words []string
	code  wire.Code
	says  string
}

func (want bindOutcome) check(t *testing.T, words []string, err error) {
	t.Helper()
	if want.code == "" && (err != nil || !slices.Equal(words, want.words)) {
		t.Errorf("got %q, %v; want %q", words, err, want.words)
	}
	if want.code != "" && (!wire.Is(err, want.code) || !strings.Contains(err.Error(), want.says)) {
		t.Errorf("got %q, %v; want %s saying %q", words, err, want.code, want.says)
	}
}

func bound(words ...string) bindOutcome { return bindOutcome{words: words} }
func badArgument(says string) bindOutcome {
	return bindOutcome{code: wire.InvalidArgument, says: says}
}
func unsafeArgument(says string) bindOutcome {
	return bindOutcome{code: wire.UnsafeArgument, says: says}
}

func TestBindWords(t *testing.T) {
	large := strings.Repeat("x", MaxArgumentBytes)
	for name, tc := range map[string]struct {
		call []string
		want bindOutcome
	}{
		"any script":           {[]string{"build", "हिन्दी/é-1.0"}, bound("हिन्दी/é-1.0")},
		"any characters":       {[]string{"build", "a", "$(b)", "';", "--flag", "--"}, bound("a", "$(b)", "';", "--flag", "--")},
		"missing":              {[]string{"build"}, badArgument("Usage: build target [mode] [computed] [rest...]")},
		"surplus":              {[]string{"none", "other"}, badArgument("too many")},
		"extra":                {[]string{"extra", "--", "a b"}, bound("--", "a b")},
		"line break":           {[]string{"extra", "a\rb"}, badArgument("line break")},
		"NUL":                  {[]string{"extra", "\x00"}, badArgument("NUL")},
		"bad UTF-8":            {[]string{"extra", "\xff"}, badArgument("UTF-8")},
		"largest":              {[]string{"extra", large}, bound(large)},
		"too large":            {[]string{"extra", large + "x"}, badArgument("127 KiB")},
		"too large together":   {[]string{"extra", large, large, large}, badArgument("256 KiB")},
		"too many":             {append([]string{"extra"}, make([]string, MaxArguments+1)...), badArgument("4096")},
		"options":              {[]string{"deploy", "x", "-l", "low", "--force", "--note", "--help", "-s=1"}, bound("--level=low", "--note=--help", "-s", "1", "--force", "x")},
		"dash after the end":   {[]string{"deploy", "--", "--force"}, bound("--", "--force")},
		"reserved":             {[]string{"deploy", "--", "--help"}, unsafeArgument("mise would read")},
		"unknown option":       {[]string{"deploy", "--forse"}, badArgument("[--force]")},
		"choices":              {[]string{"deploy", "--level=mid"}, badArgument("low, high")},
		"repeated":             {[]string{"deploy", "--note=a", "--note=b"}, badArgument("one value")},
		"switch with value":    {[]string{"deploy", "--force=no"}, badArgument("no value")},
		"option without value": {[]string{"deploy", "--note"}, badArgument("needs a value")},
		"dash after a short":   {[]string{"deploy", "-s", "-h"}, badArgument("dash")},
	} {
		t.Run(name, func(t *testing.T) {
			words, err := BindWords(argumentTasks()[tc.call[0]], tc.call[1:])
			tc.want.check(t, words, err)
		})
	}
}

func TestBindNamed(t *testing.T) {
	type named = map[string][]string
	for name, tc := range map[string]struct {
		task string
		args named
		want bindOutcome
	}{
		"trailing defaults":   {"build", named{"target": {"a"}}, bound("a")},
		"literal default":     {"build", named{"target": {"a"}, "computed": {"c"}, "rest": {"1", "2"}}, bound("a", "a b", "c", "1", "2")},
		"computed default":    {"build", named{"target": {"a"}, "rest": {"1"}}, badArgument("computed comes before rest")},
		"unknown":             {"build", named{"tagret": {"a"}}, badArgument("target [mode]")},
		"array for one":       {"build", named{"target": {"a", "b"}}, badArgument("one value")},
		"extra":               {"extra", named{"args": {"a", "b"}}, bound("a", "b")},
		"value like a switch": {"deploy", named{"where": {"--force"}, "force": {"false"}}, bound("--", "--force")},
		"switch":              {"deploy", named{"force": {"true"}}, bound("--force")},
		"bad switch":          {"deploy", named{"force": {"yes"}}, badArgument(`"true" or "false"`)},
	} {
		t.Run(name, func(t *testing.T) {
			words, err := BindNamed(argumentTasks()[tc.task], tc.args)
			tc.want.check(t, words, err)
		})
	}
}

// Whatever is admitted must read back as itself, or a runner could read it as something else.
func FuzzBindWords(f *testing.F) {
	f.Add("--note\n-x\n--\n-s")
	f.Add("-l=low\n--force\nx")
	f.Fuzz(func(t *testing.T, typed string) {
		for _, task := range argumentTasks() {
			words, err := BindWords(task, strings.Split(typed, "\n"))
			if err != nil {
				continue
			}
			if again, err := BindWords(task, words); err != nil || !slices.Equal(again, words) {
				t.Errorf("%s: %q reads back as %q, %v", task.Name, words, again, err)
			}
		}
	})
}
