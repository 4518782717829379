package runner_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events/wire"
)

// The classes of rule. In the tables, P prints its arguments in brackets.
const (
	free   = "free"
	single = "single"
	double = "double"
	strict = "strict"
	runs   = "runs"
)

var hostile = []string{
	`a; touch ran`, `$(touch ran)`, "`touch ran`", `'; touch ran; '`, `"; touch ran; "`, `x[$(touch ran)]`, `a\`, `it's * é #`,
	`{{exec(command="touch ran")}}`, "other", ":::", "--set", "--help", "--", "x=y", "-E", "",
}

type ruleCase struct{ class, definition string }

var justRules = []ruleCase{
	{free, "R a:\n  P {{quote(a)}}"},
	{free, "R $a:\n  P \"$a\""},
	{free, "[positional-arguments]\nR *a:\n  P \"$@\""},
	{free, "R a:\n  #!/usr/bin/env bash\n  x={{quote(a)}}\n  P \"$x\""},
	{free, "R a:\n  {{program}} '[%s]' \\\n    {{quote(a)}}"},
	{free, "R a: (quoted a)"},
	{free, "R a b=a:\n  P {{quote(b)}}"},
	{free, "[arg('o', long)]\nR a o='':\n  P {{quote(a)}}"},
	{free, "R a:\n  sh -c 'printf \"[%s]\" \"$1\"' _ {{quote(a)}}"},
	{single, "R a:\n  P '{{a}}'"},
	{double, "R a:\n  P \"{{a}}\""},
	{double, "R a:\n  printf %s \"$(P \"{{a}}\")\""},
	{strict, "R a:\n  P {{a}}"},
	{strict, "R a:\n  P \"{{quote(a)}}\""},
	{strict, "R a:\n  P '{{quote(a)}}'"},
	{strict, "R a:\n  P {{mark}}{{quote(a)}}{{mark}}"},
	{strict, "R a:\n  P {{env('MARK', '')}} {{quote(a)}}"},
	{strict, "R a:\n  P \"{{uppercase(a)}}\""},
	{strict, "R a:\n  P `echo {{quote(a)}}`"},
	{strict, "R a: (bare a)"},
	{strict, "R a: (inside quote(a))"},
	{strict, "R a b=a:\n  P {{b}}"},
	{strict, "R a:\n  P {{quote(shell('echo $1', a))}}"},
	{strict, "R $a:\n  P {{`echo $a`}}"},
	{strict, "R a:\n  #!/usr/bin/env python3\n  print({{quote(a)}})"},
	{strict, "[script('perl')]\nR a:\n  print '{{a}}'"},
	{strict, "R $a:\n  #!/bin/bash\n  n=$a\n  echo $((n + 1))"},
	{strict, "R a:\n  #!/bin/sh\n  cat <<END\n  {{quote(a)}}\n  END"},
	{runs, "R a:\n  just bare {{quote(a)}}"},
	{runs, "R *a:\n  {{just_executable()}} bare {{a}}"},
	{runs, "R +a:\n  @{{a}}"},
	{runs, "R a:\n  sh -c {{quote(a)}}"},
	{runs, "R $a:\n  eval \"$a\""},
	{runs, "R a:\n  P {{shell(a)}}"},
	{runs, "R a: (evaluating a)"},
}

var miseRules = []ruleCase{
	{free, `run = "P"`},
	{free, "run = \"\"\"\ntrue\nP\n\"\"\""},
	{free, "run = '''#!/bin/sh\nP \"$@\"'''"},
	{free, "usage = 'arg \"<a>\"'\nrun = '''P \"$usage_a\"'''"},
	{free, "usage = 'arg \"<my-a>\"'\nrun = '''P {{ usage.my_a | quote }}'''"},
	{single, "usage = 'arg \"<a>\"'\nrun = \"P '{{usage.a}}'\""},
	{double, "usage = 'arg \"<a>\"'\nrun = '''P \"{{usage.a}}\"'''"},
	{strict, "usage = 'arg \"<a>\"'\nrun = '''P {{usage.a}}'''"},
	{strict, "usage = 'arg \"<a>\"'\nrun = '''P \"{{usage.a | upper}}\"'''"},
	{strict, "usage = 'arg \"<a>\"'\nrun = '''P {{env.usage_a}}'''"},
	{strict, "usage = 'arg \"<a>\"'\nrun = '''{% set b = usage.a %}P {{b}}'''"},
	{strict, "usage = 'arg \"<a>\"'\nrun = '''P {{ \"}}\" ~ usage.a }}'''"},
	{strict, "usage = 'arg \"<a>\"'\ndepends = ['other {{usage.a}}']"},
	{strict, "usage = 'arg \"<a>\"'\nenv.B = '{{usage.a}}'\nrun = 'true'"},
	{strict, `run = '''P "{{arg(name='a')}}"'''`},
	{strict, "shell = 'perl -e'\nrun = 'print'"},
	{runs, `run = "sh -c"`},
	{runs, `run = "mise run other"`},
	{runs, "usage = 'arg \"<a>\"'\nrun = 'eval \"$usage_a\"'"},
	{runs, "usage = 'arg \"<a>\"'\nrun = [{ task = '{{ usage.a }}' }]"},
}

func TestRules(t *testing.T) {
	t.Parallel()
	justfile := "set unstable\nprogram := 'printf'\nmark := '\"'\nother:\n  touch ran\nquoted a:\n  P {{quote(a)}}\nbare a:\n  P {{a}}\n" +
		"inside a:\n  P '{{a}}'\nevaluating a:\n  eval {{quote(a)}}\n"
	config := "[tasks.other]\nrun = 'touch ran'\n"
	cases := map[string]ruleCase{"file": {free, "a file task"}, "evil-file": {runs, "a file task"}}
	for i, c := range justRules {
		name := fmt.Sprint("just", i)
		justfile += strings.Replace(c.definition, "R ", name+" ", 1) + "\n"
		cases[name] = c
	}
	for i, c := range miseRules {
		name := fmt.Sprint("mise", i)
		config += fmt.Sprintf("[tasks.%s]\n%s\n", name, c.definition)
		cases[name] = c
	}
	printing := strings.NewReplacer("P ", `printf [%s] `, `P"`, `printf [%s]"`, "P\n", "printf [%s]\n")
	shared := newWorld(t, fixture.Files{
		"justfile": printing.Replace(justfile), "mise.toml": printing.Replace(config),
		"mise-tasks/file": script + `printf [%s] "$@"`, "mise-tasks/evil-file": script + `exec "$@"`,
	}).use(fixture.Newest)
	loaded := shared.mustLoad()
	for name, c := range cases {
		task := shared.task(loaded, name)
		rule := task.Extra
		if len(task.Parameters) > 0 {
			rule = &task.Parameters[0].Rule
		}
		if got := classOf(task, rule); got != c.class {
			t.Errorf("got %s, want %s:\n%s", got, c.class, c.definition)
			continue
		}
		// Plain words are alike to every strict task, so the first speaks for all.
		if c.class == runs || c.class == strict && !strings.HasSuffix(c.definition, "P {{a}}") && !strings.HasSuffix(c.definition, "P {{usage.a}}'''") {
			continue
		}
		for _, value := range hostile {
			if !admits(*rule, value) || slices.Contains(task.Reserved, value) {
				continue
			}
			words := []string{value}
			if task.EndOptions {
				words = []string{"--", value}
			}
			shared.wantOutput(loaded, "["+value+"]", name, words...)
		}
		if os.Remove(filepath.Join(shared.Root, "ran")) == nil {
			t.Errorf("a value was executed:\n%s", c.definition)
		}
	}
	// The control: with no rule in the way, such a value does run.
	if shared.run(loaded, "bare", hostile[0]); os.Remove(filepath.Join(shared.Root, "ran")) != nil {
		t.Error("the hostile value did nothing")
	}
}

func classOf(task wire.Task, rule *wire.Rule) string {
	switch {
	case rule == nil:
		return "no arguments"
	case task.RunsArguments && !rule.AnyText:
		return runs
	case !rule.AnyText:
		return strict
	}
	return map[string]string{"": free, "'": single, "\"$`\\": double}[rule.Except]
}

func admits(rule wire.Rule, value string) bool {
	if rule.AnyText {
		return !strings.ContainsAny(value, rule.Except)
	}
	return !strings.ContainsAny(value, " ;$`'\"\\{")
}
