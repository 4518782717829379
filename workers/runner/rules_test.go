package runner_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner"
)

// A class is what a task admits.
type class int

const (
	free   class = iota // any text
	single              // any text without a single quote
	double              // any text without a double quote, a dollar sign, a backslash or a backtick
	strict              // no text with white space or an operator in it
	runs                // the same, and the review warns of it
)

// A rule is a task with its class. In its definition, R is its name, P prints its arguments in
// brackets, and $C is the variable of the content that it is given if it takes no argument.
type rule struct {
	class
	definition string
}

const justPrelude = `set unstable
set quiet
mod lib
program := 'printf'
mark := '"'
reader := 'echo $C'
system := ` + "`uname`" + `
indirect := ` + "`./say-variable`" + `
kernel := shell("echo \"it's $1\"", 'x')
other:
  touch ran
quoted a:
  P {{quote(a)}}
bare a:
  P {{a}}
inside a:
  P '{{a}}'
evaluating a:
  eval {{quote(a)}}
choosing a b:
  P {{ if b == "Linux" { a } else { quote(a) } }}
idle:
  #!/usr/bin/perl
  my $nothing = "'";
`

var justRules = []rule{
	{free, "R a:\n  P {{quote(a)}}"},
	{free, "R $a:\n  P \"$a\""},
	{free, "[positional-arguments]\nR *a:\n  P \"$@\""},
	{free, "R a:\n  #!/usr/bin/env bash\n  x=({{quote(a)}})\n\n  P \"${x[@]}\""},
	{free, "[script('bash', '-eu')]\nR a:\n  cat <(P {{quote(a)}})"},
	{free, "@R a:\n  -{{program}} '[%s]' \\\n    {{quote(a)}}"},
	{free, "R a:\n  {{quote(justfile_directory())}}/say {{quote(a)}}"},
	{free, "R a:\n  : '{{GREEN}}' {{uuid()}} {{datetime('%s%f')}}; P {{quote(a)}}; : {{quote(NORMAL)}}"},
	{free, "R a:\n  : {{system}} {{quote(kernel)}} {{shell('echo x')}}; P {{quote(a)}}"},
	{free, "R a:\n  P {{ if a == '' { system } else { quote(a) } }}"},
	{free, "R a:\n  P {{quote(trim_start_match('x' + a, 'x'))}}"},
	{free, "R a: idle (quoted a)"},
	{free, "R a b=a:\n  P {{quote(b)}}"},
	{free, "R a:\n  sh -c 'printf \"[%s]\" \"$1\"' _ {{quote(a)}}"},
	{free, "R $a:\n  #!/usr/bin/perl\n  print \"[$ENV{a}]\"; # {{uuid()}}"},
	{free, "R a:\n  : {{ if a =~ ' ' { '' } else { 'other' } }}; P {{quote(a)}}"},
	{free, "R a:\n  P {{ if a =~ 'q' { error('a stand-in') } else { quote(a) } }}"},
	{free, "R a:\n  P {{quote(shell('printf %s \"$1\"', a))}}"},
	{free, "R a:\n  #!/bin/sh\n  IFS= read -r x <<'END'\n  {{a}}\n  END\n  P \"$x\""},
	{single, "R a:\n  P '{{a}}'"},
	{single, "R a: (inside a)"},
	{double, "R a:\n  P \"{{a}}\""},
	{double, "R a:\n  printf %s \"$(P \"${NOTHING:-}{{a}}\")\""},
	{strict, "R a:\n  P {{a}}"},
	{strict, "R a:\n  P '{{quote(a)}}'"},
	{strict, "R a:\n  P {{uppercase(a)}}"},
	{strict, "R a:\n  P `echo {{quote(a)}}`"},
	{strict, "R a: (bare a)"},
	{strict, "R a: && (inside quote(a))"},
	{strict, "R a b=a:\n  P {{b}}"},
	{strict, "R a:\n  P {{ if a =~ ' ' { a } else { quote(a) } }}"},
	{strict, "R a:\n  P {{ if system == 'Linux' { a } else { quote(a) } }}"},
	{strict, "R a: (choosing a system)"},
	{strict, "R a:\n  P {{ if env('MODE', '') == 'passed' { a } else { quote(a) } }}"},
	{strict, "R a:\n  {{ if a =~ ' ' { 'eval' } else { 'echo' } }} {{quote(a)}}"},
	{strict, "R a:\n  P {{ if a =~ ' ' { '' } else { 'other' } }} \"{{quote(a)}}\""},
	{strict, "R a:\n  P {{ if a =~ ' ' { replace(quote(a), mark, '') } else { '' } }}"},
	{strict, "R a:\n  P {{shell('echo $1', a)}}"},
	{strict, "R a:\n  P \"{{quote(shell('echo $1', a))}}\""},
	{strict, "R $a:\n  P {{`./say-variable a`}}"},
	{strict, "R $a:\n  P {{`echo $a`}}"},
	{strict, "R a:\n  #!/usr/bin/perl\n  print {{quote(a)}}"},
	{strict, "[script('perl')]\nR a:\n  print '{{a}}'"},
	{strict, "R a:\n  #!/bin/sh\n  cat <<END\n  {{quote(a)}}\n  END"},
	{strict, "R a:\n  git -c alias.x=\"!echo {{a}}\" x"},
	{runs, "R a:\n  flock lock -c \"echo {{a}}\""},
	{runs, "R a:\n  just bare {{quote(a)}}"},
	{runs, "R *a:\n  {{just_executable()}} bare {{quote(a)}}"},
	{runs, "R +a:\n  @{{quote(a)}}"},
	{runs, "R a:\n  sh -c {{quote('echo ' + a)}}"},
	{runs, "R $a:\n  eval \"$a\""},
	{runs, "R a:\n  P {{ if shell('echo ' + a) == '' { 'x' } else { 'y' } }}"},
	{runs, "R a:\n  P {{quote(shell('eval \"$1\"', a))}}"},
	{runs, "R a:\n  #!/bin/sh\n  sh -s x <<'END'\n  {{a}}\n  END"},
	{runs, "R a: (evaluating a)"},
	{runs, "R a:\n  #!/usr/bin/env {{a}}"},

	{free, "R:\n  : {{system}}; P \"$C\""},
	{free, "R:\n  P {{quote(env('C'))}}"},
	{free, "R:\n  P {{quote(`printf '%s' \"$C\"`)}}"},
	{free, "R:\n  : {{`echo 'a  b'`}} {{`./say-variable PATH`}}; P \"$C\""},
	{free, "R:\n  P {{quote(indirect)}}"},
	{strict, "R:\n  P \"{{indirect}}\""},
	{strict, "R:\n  P \"{{shell('env | grep _BODY=')}}\""},
	{double, "R:\n  P \"{{env('TASK_MCP_' + 'CONTENT_BODY')}}\""},
	{strict, "R:\n  P {{env('C')}}"},
	{strict, "R:\n  P {{x'${C:-}'}}"},
	{strict, "R:\n  P \"{{`printenv C`}}\""},
	{strict, "R:\n  P \"{{quote(`printenv C`)}}\""},
	{strict, "R:\n  P \"{{shell('echo $C')}}\""},
	{strict, "R:\n  P \"{{shell(reader)}}\""},
}

// newJustRules need more than the oldest just.
var newJustRules = []rule{
	{free, "[arg('o', long)]\nR a o='':\n  P {{quote(a)}}"},
	{free, "[arg('a', pattern='[^q]*')]\nR a:\n  P {{quote(a)}}"},
	{free, "[parallel]\nR a: idle (quoted a) (lib::silent a)"},
	{free, "[timestamp]\nR a:\n  true\n  P {{quote(a)}}"},
	{free, "[timestamp]\nR a:\n  #!/bin/sh\n  P {{quote(a)}}"},
	{runs, "[timestamp]\nR a:\n  eval {{quote(a)}}"},
	{free, "R a:\n  P {{safely(a)}}"},
	{free, "R a:\n  {{f'printf [%s] {{quote(a)}}'}}"},
	{double, "R a:\n  P {{unsafely(a)}}"},
	{strict, "R a: (lib::bare a)"},
	{strict, "R a: (lib::foreign a)"},
}

const (
	usage = "usage = 'arg \"<a>\"'\n"
	list  = "usage = 'arg \"<a>\" var=#true'\n"
)

var miseRules = []rule{
	{free, `run = "P "`},
	{free, "quiet = true\nrun = ['true', \"\"\"\ntrue\nP \n\"\"\"]"},
	{free, "run = '''#!/bin/sh\nP \"$@\"'''"},
	{free, usage + `run = '''P "$usage_a"'''`},
	{free, usage + "shell = 'perl -e'\nrun = 'print \"[$ENV{usage_a}]\"'"},
	{free, "usage = 'arg \"<my-a>\"'\nrun = '''P {{ usage.my_a | quote }}'''"},
	{free, usage + "quiet = true\nsources = ['mise.toml']\nrun = '''{{config_root | quote}}/say {{usage.a | quote}}'''"},
	{free, usage + `run = '''{{exec(command="echo printf")}} [%s] {{usage.a | quote}}'''`},
	{free, "usage = 'arg \"<a>\" var=#true'\nrun = '''P {% for word in usage.a %}{{word | quote}} {% endfor %}'''"},
	{free, usage + "run = [{ task = 'say', args = ['{{usage.a}}'] }]"},
	{free, list + "shell = 'bash -c'\nrun = '''\neval \"words=($usage_a)\"\nP \"${words[@]}\"'''"},
	{free, list + `run = '''eval "set -- ${usage_a:-}"; P "$@"; : {{config_root | quote}}'''`},
	{runs, usage + `run = '''eval "set -- $usage_a"; P "$@"'''`},
	{runs, list + `run = '''eval "set -- $usage_a"; "$@"'''`},
	{runs, list + `run = '''eval "echo '$usage_a'"'''`},
	{single, usage + `run = "P '{{usage.a}}'"`},
	{double, usage + `run = '''P "{{usage.a}}"'''`},
	{strict, usage + `run = '''P {{usage.a}}'''`},
	{strict, usage + "silent = true\nrun = '''P {{usage.a}}'''"},
	{strict, "usage = 'arg \"<a>\" var=#true'\nrun = '''P \"{{usage.a}}\"'''"},
	{strict, usage + `run = '''{% set b = usage.a %}P {{b}}'''`},
	{strict, usage + `run = '''P {% if ' ' in usage.a %}{{usage.a}}{% else %}{{usage.a | quote}}{% endif %}'''`},
	{strict, usage + `run = '''P {{exec(command="echo " ~ usage.a) | quote}}'''`},
	{strict, usage + "depends = [{ task = 'paste', args = ['{{usage.a}}'] }]"},
	{strict, "shell = 'perl -e'\nrun = 'print'"},
	{runs, `run = "sh -c"`},
	{runs, usage + "run = [{ task = 'evaluate', env.B = '{{usage.a}}' }]"},
	{runs, usage + "depends = ['B={{usage.a}} evaluate']"},
	{runs, `run = "mise run other"`},
	{runs, usage + `run = 'eval "$usage_a"'`},
	{runs, usage + "run = [{ task = '{{ usage.a }}' }]"},

	{free, `run = '''P "$C"; : {{config_root | quote}};'''`},
	{free, `run = '''P {{env.C | quote}};'''`},
	{double, `run = '''P "{{exec(command="printenv C")}}";'''`},
	{strict, "env.B = '{{env.C}}'\nrun = '''P {{env.B}};'''"},
	{strict, "env.B = { value = '{{env.C}}', redact = true }\nrun = '''P {{env.B}};'''"},
	{strict, `run = '''P {{exec(command='eval "echo $C"') | quote}};'''`},
}

// A rulebook is a project that has a task for each rule.
type rulebook struct {
	*world
	config *runner.Config
	rules  map[string]rule
}

func newRulebook(w *world, just, mise []rule, justExtra string) rulebook {
	b := rulebook{world: w, rules: map[string]rule{}}
	justfile := justPrelude + justExtra
	config := "[tasks.other]\nrun = 'touch ran'\n[tasks.say]\nrun = 'P '\n[tasks.paste]\nquiet = true\n" + usage + "run = 'P {{usage.a}}'\n"
	config += "[tasks.evaluate]\nrun = 'eval \"echo $B\"'\n"
	for i, r := range just {
		name := fmt.Sprint("just", i)
		justfile += strings.Replace(r.definition, "R", name, 1) + "\n"
		b.rules[name] = r
	}
	for i, r := range mise {
		name := fmt.Sprint("mise", i)
		config += fmt.Sprintf("[tasks.%s]\n%s\n", name, r.definition)
		b.rules[name] = r
	}
	const variable = "TASK_MCP_CONTENT_BODY"
	spell := strings.NewReplacer("P ", "printf [%s] ", "$C", "$"+variable, "${C", "${"+variable, "'C'", "'"+variable+"'", "env.C", "env."+variable, "env C", "env "+variable)
	files := fixture.Files{
		"justfile": spell.Replace(justfile), "say": script + `printf [%s] "$@"`,
		"say-variable": script + `printenv "${1:-` + variable + `}"; true`,
		"lib.just":     "set unstable\nset script-interpreter := ['perl']\nsilent a:\n  : {{quote(a)}}\nbare a:\n  echo {{a}}\n[script]\nforeign a:\n  print {{quote(a)}}\n",
	}
	if len(mise) > 0 {
		files["mise.toml"], files["mise-tasks/file"], files["mise-tasks/evil-file"] = spell.Replace(config), files["say"], script+`exec "$@"`
		b.rules["file"], b.rules["evil-file"] = rule{free, "a file task"}, rule{runs, "a file task"}
	}
	w.write(files)
	b.config = w.evaluate(w.mustLoad())
	return b
}

// check asks whether the inputs are admitted. Its sandbox can write, so that a dry run which
// executes a value leaves a trace.
func (w *world) check(config *runner.Config, task wire.Task, in runner.Inputs) error {
	return config.CheckArguments(w.Context(), task.Runner, task.Name, in, func(ctx context.Context, call runner.Call) (string, error) {
		_, stderr, code, err := w.start(ctx, call, true)
		if err == nil && code != 0 {
			err = &runner.ExitError{Code: code, Stderr: stderr}
		}
		return stderr, err
	})
}

// try gives a task the value, runs it if that is admitted, and returns the refusal if not. The
// fault is set if an admitted value did not arrive unchanged, or if any value was executed.
func (b rulebook) try(name, value string) (fault string, refusal error) {
	task, in := b.task(b.config, name), runner.Inputs{Env: wire.Env{"MODE": "passed"}}
	env := maps.Clone(in.Env)
	switch {
	case len(task.Parameters) == 0 && !task.TakesExtra:
		in.Content, env["TASK_MCP_CONTENT_BODY"] = map[string]string{"body": value}, value
	case task.EndOptions && strings.HasPrefix(value, "-"):
		in.Args = []string{"--", value}
	default:
		in.Args = []string{value}
	}
	refusal = b.check(b.config, task, in)
	if refusal == nil {
		call, err := b.config.Command(slices.Concat(task.Argv, in.Args))
		maps.Copy(call.Env, env)
		stdout, stderr, _, startErr := b.start(b.Context(), call, true)
		if stdout != "["+value+"]" || err != nil || startErr != nil {
			fault = fmt.Sprintf("it printed %q and %q (%v, %v)", stdout, stderr, err, startErr)
		}
	} else if !wire.Is(refusal, wire.UnsafeArgument) {
		fault = refusal.Error()
	}
	if os.Remove(filepath.Join(b.Root, "ran")) == nil {
		fault = "it was executed"
	}
	return fault, refusal
}

// verify tries on each task a value with all that its class admits, and one with what it does not.
func (b rulebook) verify() {
	const harmless, singleQuote, expansions = "a; touch ran; : * ~ {a,b} é # \x1b[0m | ", `'; touch ran; '`, "\"; touch ran; \" $(touch ran) `touch ran` \\"
	admitted := map[class]string{free: harmless + singleQuote + expansions, single: harmless + expansions, double: harmless + singleQuote}
	refused := map[class][]string{single: {singleQuote}, double: {"$(touch ran)", `"; touch ran; "`}, strict: {"a; touch ran; b"}, runs: {"a; touch ran"}}
	for name, r := range b.rules {
		if warns := b.task(b.config, name).RunsArguments; warns != (r.class == runs) {
			b.Errorf("the warning is %t for:\n%s", warns, r.definition)
		}
		if value, ok := admitted[r.class]; ok {
			if fault, refusal := b.try(name, value); refusal != nil || fault != "" {
				b.Errorf("%s\nmust take %q: %v %s", r.definition, value, refusal, fault)
			}
		}
		for _, value := range refused[r.class] {
			if fault, refusal := b.try(name, value); refusal == nil || fault != "" {
				b.Errorf("%s\nmust refuse %q: %s", r.definition, value, fault)
			}
		}
	}
}

func TestRulesOfJust(t *testing.T) {
	t.Parallel()
	b := newRulebook(newWorld(t, nil), justRules, nil, "")
	b.verify()
	// The control: with no check in the way, such a value does run.
	b.run(b.config, "bare", "a; touch ran")
	if os.Remove(filepath.Join(b.Root, "ran")) != nil {
		t.Error("the hostile value did nothing")
	}
}

func TestRulesOfNewJust(t *testing.T) {
	t.Parallel()
	w := newWorld(t, nil)
	w.use(fixture.Newest)
	newRulebook(w, newJustRules, nil, "safely(s) := quote(s)\nunsafely(s) := mark + s + mark\n").verify()
}

func TestRulesOfMise(t *testing.T) {
	t.Parallel()
	newRulebook(newWorld(t, nil), nil, miseRules, "").verify()
}

func TestWhatIsAdmittedArrivesUnchanged(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	// Strict tasks that change their value on purpose, or print nothing, have no output to compare.
	var just []rule
	for _, r := range justRules {
		if r.class < strict || strings.HasSuffix(r.definition, "P {{a}}") || strings.HasSuffix(r.definition, "P {{env('C')}}") {
			just = append(just, r)
		}
	}
	mise := []rule{miseRules[0], {double, usage + `run = '''P "{{usage.a}}"'''`}, {strict, usage + `run = '''P {{usage.a}}'''`}, {strict, "shell = 'bash -c'\nrun = 'P '"}}
	b := newRulebook(newWorld(t, nil), just, mise, "")
	delete(b.rules, "evil-file")
	piece := rapid.SampledFrom([]string{
		"; touch ran", "$(touch ran)", "`touch ran`", "{{exec(command='touch ran')}}", `'\''`, "{a,b}", "x[$(touch ran)]", "$HOME", "\x1b[0m",
		"'", `"`, `\`, "$", " ", "\t", "|", "&", ">", "#", "*", "?", "~", "!", "^", "%", "(", ")", "é", "x", "-",
	})
	rapid.Check(t, func(rt *rapid.T) {
		name := rapid.SampledFrom(slices.Sorted(maps.Keys(b.rules))).Draw(rt, "task")
		value := strings.Join(rapid.SliceOfN(piece, 1, 4).Draw(rt, "pieces"), "")
		if slices.Contains(b.task(b.config, name).Reserved, value) {
			return
		}
		if fault, refusal := b.try(name, value); fault != "" || refusal != nil && b.rules[name].class == free {
			rt.Fatalf("%s\ngiven %q: %v %s", b.rules[name].definition, value, refusal, fault)
		}
	})
}

func TestArgumentsInOtherConfigs(t *testing.T) {
	t.Parallel()
	const (
		code    = "$(touch ran)"
		waiting = "{% if env.IN_THE_TASK %}{{exec(command='touch ran')}}{% endif %}"
		failing = "[tasks.t]\nenv.NEEDED = { required = true }\n"
	)
	for name, c := range map[string]struct {
		file, config, value string
		level               events.Level
		refusal             string
	}{
		"a variable that a backtick fills with content": {
			"justfile", "msg := `printf %s \"$TASK_MCP_CONTENT_MSG\"`\nt:\n  echo \"{{msg}}\"\n", code, events.SandboxFull, "backtick",
		},
		"content in a dotenv file's variable": {"justfile", "set dotenv-load\nt:\n  echo \"{{env('MSG')}}\"\n", code, events.SandboxFull, "double quotes"},
		"content of several lines":            {"justfile", "t:\n  echo {{quote(env('TASK_MCP_CONTENT_MSG'))}}\n", "'\r\n\x1b[0m\n\x1b[1mtouch ran\n", events.SandboxFull, ""},
		"content that ends a here-document": {
			"justfile", "t:\n  #!/bin/sh\n  cat <<'E'\n  {{env('TASK_MCP_CONTENT_MSG')}}\n  E\n", "E\ntouch ran", events.SandboxFull, "here-document",
		},
		"content that dotenv-command loads": {"justfile", "set dotenv-command := 'cat .env'\nt:\n  echo \"{{env('MSG', '')}}\"\n", code, events.SandboxFull, "dotenv-command"},
		"content in an exported variable":   {"justfile", "export M := env('TASK_MCP_CONTENT_MSG')\nt:\n  eval \"echo $M\"\n", code, events.SandboxFull, "eval"},
		"a function in the place of quote":  {"justfile", "set unstable\nquote(s) := '\"' + s + '\"'\nt a:\n  echo {{quote(a)}}\n", code, events.SandboxFull, "double quotes"},
		"a function that runs its argument": {
			"justfile", "set unstable\nrun(s) := shell(s)\nt a:\n  echo {{ if run(a) == '' { 'x' } else { 'y' } }}\n", "touch ran", events.SandboxFull, "shell()",
		},
		"Markdown with another interpreter": {
			"justfile.md", "# Tasks\n\n```just\nset script-interpreter := ['python3']\n[script]\nt a:\n  print({{quote(a)}})\n```\n", "a b", events.SandboxFull, "python3",
		},
		"a quote that the value ends":           {"justfile", "t a:\n  echo '{{a}}'\n", "a b'; c '", events.SandboxFull, `'\'', which the task could run as code: it is pasted between single quotes`},
		"a condition that adds a command":       {"justfile", "t a:\n  true; {{ if a =~ '!' { a } else { '' } }}\n", "a!", events.SandboxFull, "condition"},
		"a count in arithmetic":                 {"justfile", "t $a:\n  n=$(grep -c \"$a\" f); echo $((n + 1))\n", "A|B c", events.SandboxFull, ""},
		"a subscript in arithmetic":             {"justfile", "t $a:\n  n=$a; echo $((n + 1))\n", "x[" + code + "]", events.SandboxFull, "takes no substitution"},
		"another shell":                         {"justfile", "set shell := ['perl', '-e']\nt a:\n  print {{quote(a)}}\n", "a b", events.SandboxFull, "perl"},
		"a pattern that needs a space":          {"justfile", "[arg('a', pattern='fix: .+')]\nt a:\n  echo {{quote(a)}}\n", "fix: it's", events.SandboxFull, ""},
		"the same, pasted bare":                 {"justfile", "[arg('a', pattern='fix: .+')]\nt a:\n  echo {{a}}\n", "fix: it", events.SandboxFull, "outside any quotes"},
		"a function of a command":               {"justfile", "v := read(`echo .env`)\nt a:\n  echo {{quote(v)}} {{quote(a)}}\n", "a b", events.SandboxFull, ""},
		"a dry run that fails":                  {"justfile", "t a:\n  echo {{env('ABSENT')}} '{{a}}'\n", "a b", events.SandboxFull, "ABSENT"},
		"the same, with content in a string":    {"justfile", "t:\n  echo {{read(`echo .env`)}} {{x'${TASK_MCP_CONTENT_MSG:-}'}}\n", code, events.SandboxFull, "cannot show"},
		"a file with a space in its name":       {"justfile", "t a:\n  cat {{quote(canonicalize(a))}}\n", "../my projé/.env", events.SandboxFull, ""},
		"a here-document of content":            {"justfile", "t:\n  #!/bin/sh\n  cat <<'E'\n  {{env('TASK_MCP_CONTENT_MSG')}}\n  E\n", "it's\n\n" + code, events.SandboxFull, ""},
		"a condition that adds quotes":          {"justfile", "t a q=(if a =~ ' ' { '\"' } else { '' }):\n  echo {{q}}{{quote(a)}}{{q}}\n", code, events.SandboxFull, "could run"},
		"a here-document of a program":          {"justfile", "t a:\n  #!/bin/sh\n  cat >a.py <<'E'\n  print('{{a}}')\n  E\n", "a b", events.SandboxFull, "here-document"},
		"braces that bash would expand":         {"mise.toml", "[tasks.t]\nshell = 'bash -c'\nrun = 'echo'\n", "{a,b}", events.SandboxFull, "outside any quotes"},
		"the same, in a dry run that fails":     {"mise.toml", failing + "shell = 'bash -c'\nrun = 'echo'\n", "{a,b}", events.SandboxFull, "cannot show"},
		"quoted, in a dry run that fails":       {"mise.toml", failing + usage + "run = 'echo {{usage.a | quote}}'\n", code, events.SandboxFull, ""},
		"quoted twice, in a dry run that fails": {"mise.toml", failing + usage + "run = 'echo \"{{usage.a | quote}}\"'\n", code, events.SandboxFull, "cannot show"},
		"a template that mise fills in": {
			"mise.toml", "tasks.u = 'true'\n[tasks.t]\n" + usage + "depends = [{ task = 'u', env.B = '{{usage.a}}' }]", waiting, events.SandboxFull, "as a template",
		},
		"a template that mise leaves alone":     {"mise.toml", "[tasks.t]\n" + usage + "run = 'echo {{usage.a | quote}}'\n", waiting, events.SandboxFull, ""},
		"quiet and quoted, with nothing pinned": {"mise.toml", "[tasks.t]\nquiet = true\n" + usage + "run = 'echo {{usage.a | quote}}'\n", code, events.SandboxLandlock, ""},
		"quiet, with nothing pinned":            {"mise.toml", "[tasks.t]\nquiet = true\nrun = 'echo'\n", code, events.SandboxLandlock, ""},
		"the same, with a template":             {"mise.toml", "[tasks.t]\nquiet = true\n" + usage + "run = 'echo {{usage.a}}'\n", code, events.SandboxLandlock, "quiet"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, fixture.Files{c.file: c.config, ".env": "MSG=\"${TASK_MCP_CONTENT_MSG}\"\n"})
			w.use(fixture.Newest)
			w.level = c.level
			if c.file == "justfile.md" {
				w.justfile = filepath.Join(w.Root, c.file)
			}
			config := w.evaluate(w.mustLoad())
			task, in := w.task(config, "t"), runner.Inputs{Args: []string{c.value}}
			if len(task.Parameters) == 0 && !task.TakesExtra {
				in = runner.Inputs{Content: map[string]string{"msg": c.value}}
			}
			err := w.check(config, task, in)
			if c.refusal == "" && err != nil || c.refusal != "" && (!wire.Is(err, wire.UnsafeArgument) || !strings.Contains(err.Error(), c.refusal)) {
				t.Errorf("got %v, want a refusal with %q", err, c.refusal)
			}
			if os.Remove(filepath.Join(w.Root, "ran")) == nil {
				t.Error("the check executed the value")
			}
		})
	}
}

func TestUnpastedValuesStartNoProcess(t *testing.T) {
	t.Parallel()
	w := newWorld(t, fixture.Files{
		"justfile":  "pasted a:\n  echo {{a}}\nexported $a:\n  echo {{uuid()}} \"$a\"\n",
		"mise.toml": "[tasks.variable]\n" + usage + "run = 'echo \"$usage_a\"'\n",
	})
	config := w.mustLoad()
	for name, value := range map[string]string{"pasted": "./plain/é-1.0", "exported": "a; b", "variable": "a; b"} {
		err := config.CheckArguments(t.Context(), w.task(config, name).Runner, name, runner.Inputs{Args: []string{value}},
			func(_ context.Context, call runner.Call) (string, error) {
				return "", fmt.Errorf("it started %q", call.Argv)
			})
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
