package misefile

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner/quoting"
)

// DryRunFlags make `mise run` print every script of a task, even one that is up to date.
var DryRunFlags = []string{"--dry-run", "--force", "--no-deps", "--task-cache", "off"}

// DryRunSettings make it print them whole, and in colours that mark where each begins.
var DryRunSettings = wire.Env{"MISE_TASK_SHOW_FULL_CMD": "1", "MISE_QUIET": "false", "MISE_SILENT": "false", "CLICOLOR_FORCE": "1"}

var (
	hidingSwitch = lazy.Regexp(`\b((?:quiet|silent|redact)["']?\s*=\s*)(?:true|["']std(?:out|err)["'])`)
	hidingOutput = lazy.Regexp(`\b(output["']?\s*=\s*)["'](?:quiet|silent)["']`)
	redactions   = lazy.Regexp(`\b(redactions["']?\s*=\s*)\[[^\]]*\]`)
)

// Reveal returns config without the settings that keep a script, or part of one, from being
// printed. No flag overrides them.
func Reveal(content []byte) []byte {
	content = hidingSwitch().ReplaceAll(content, []byte("${1}false"))
	content = hidingOutput().ReplaceAll(content, []byte(`${1}"interleave"`))
	return redactions().ReplaceAll(content, []byte("${1}[]"))
}

// mise runs a template's exec() even in a dry run, with the default shell for scripts. So a dry run gets a shell that
// prints each command between these marks. In the dry run with the real values, that shell runs only the commands that
// it printed for the stand-ins.
const (
	execStart = "\x1b[exec "
	execEnd   = "\x1b[end]"
)

var execRecord = lazy.Regexp(`(?s)` + regexp.QuoteMeta(execStart) + `(.*?)` + regexp.QuoteMeta(execEnd))

// ExecShell returns the shell for exec() in a dry run. If allowed is not nil, it runs no other command.
func (l *Listing) ExecShell(allowed []quoting.Script) string {
	shell := []string{"sh", "-c"}
	if quoting.IsShell(l.inline) && len(l.inline) > 1 { // The shell's name decides how arg() quotes.
		shell = l.inline
	}
	pattern := "*"
	if allowed != nil {
		pattern = "''"
	}
	for _, command := range allowed {
		pattern += "|" + quoting.Quote(command.Text)
	}
	// A command that needs the network, or to write, fails here and may well work in the task.
	script := `printf %s "` + execStart + `$0` + execEnd + `" >&2; case $0 in ` + pattern + `) (eval "$0") 2>/dev/null || echo ` + quoting.Unknown + `;; esac`
	return strings.Join(shell, " ") + " " + quoting.Quote(script)
}

// Commands returns those that exec() was given in a dry run, once each. It never returns nil.
func (r *Route) Commands(printed string) []quoting.Script {
	commands := []quoting.Script{}
	for _, match := range execRecord().FindAllStringSubmatch(printed, -1) {
		if !slices.ContainsFunc(commands, func(c quoting.Script) bool { return c.Text == match[1] }) {
			commands = append(commands, quoting.Script{Interpreter: []string{"sh"}, Text: match[1], Variables: quoting.ContentVariables(r.values)})
		}
	}
	return commands
}

// Compare judges what two dry runs printed: one for the values' stand-ins, and one for the values.
func (r *Route) Compare(standIns, actual string) error {
	if len(r.Commands(standIns+actual)) > len(r.Commands(standIns)) {
		return &quoting.Refusal{Cause: "it is part of the command of an exec(), which mise runs before the task"}
	}
	harmless, shown := r.scripts(standIns)
	for _, s := range r.steps {
		switch {
		case s.templated && (!shown[s.name] || strings.Contains(standIns, "[redacted]")) && !r.Quoted():
			return &quoting.Refusal{Cause: "mise does not show all of the script of " + s.name + ", which is quiet, silent or has redactions"}
		case s.file || !shown[s.name]:
			if err := quoting.Follow(r.values, s.outline...); err != nil {
				return err
			}
		}
	}
	given, _ := r.scripts(actual)
	return quoting.Compare(harmless, given, r.values)
}

var header = lazy.Regexp(`(?:\x1b\[[\d;]*m)+\[([^\x1b]*)\]\x1b\[0m \x1b\[1m\$ ?`)

// scripts splits what a dry run printed, and returns the tasks that it showed too.
func (r *Route) scripts(printed string) (scripts []quoting.Script, shown map[string]bool) {
	printed, shown = execRecord().ReplaceAllString(printed, ""), map[string]bool{}
	bodies := header().Split(printed, -1)[1:]
	for i, label := range header().FindAllStringSubmatch(printed, -1) {
		script := quoting.Script{Text: bodies[i], Variables: map[string]string{}}
		if end := strings.LastIndex(script.Text, "\x1b[0m\n"); end >= 0 {
			script.Text = script.Text[:end] // mise's warnings may follow.
		}
		steps := slices.DeleteFunc(slices.Clone(r.steps), func(s step) bool { return !isLabel(label[1], s.name) })
		if len(steps) > 0 && !slices.ContainsFunc(steps, func(s step) bool { return !s.file }) {
			continue // It is the file's path with its arguments, and no script.
		}
		for j, s := range steps {
			shown[s.name] = true
			if j == 0 || quoting.IsShell(script.Interpreter) {
				script.Interpreter = s.shell
			}
			for _, outline := range s.outline {
				maps.Copy(script.Variables, outline.Variables)
			}
		}
		if len(steps) == 1 {
			script.Text = steps[0].withoutListEvals(script.Text)
		}
		if interpreter := quoting.Shebang(script.Text); interpreter != nil {
			script.Interpreter = interpreter
		}
		scripts = append(scripts, script)
	}
	return scripts, shown
}

// isLabel reports whether mise may label a task so. It adds arguments, and cuts a long label short.
func isLabel(label, task string) bool {
	start, cut := strings.CutSuffix(label, "…")
	return label == task || strings.HasPrefix(label, task+" ") || cut && strings.HasPrefix(task, start) || strings.HasPrefix(task, label+".")
}
