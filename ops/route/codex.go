package route

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/runclerk/runclerk/events/display"
)

// Codex's hook rewrites each command, and a rule lets the result out of Codex's own sandbox. A rule matches only
// plain words and simple quotes, and never a quoted program. So env starts the launcher, and the command's
// own quotes are escaped as in a URL, which leaves it readable.

// CodexPrefix returns the first words of every command that the hook has rewritten.
func (e Entry) CodexPrefix() []string { return []string{"/usr/bin/env", e.Launcher(), RunFlag} }

func (e Entry) codexStart() string {
	return "/usr/bin/env " + display.Quote(e.Launcher()) + " " + RunFlag + " "
}

func (e Entry) wrapForCodex(session, command string) string {
	escaped := strings.NewReplacer("%", "%25", "'", "%27").Replace(command)
	return e.codexStart() + display.Quote(session) + " '" + escaped + "'"
}

// unwrapForCodex returns a command without the wrapping that an agent may have copied from an earlier one.
func (e Entry) unwrapForCodex(command string) string {
	rest, wrapped := strings.CutPrefix(command, e.codexStart())
	_, rest, _ = cutWord(rest)
	escaped, whole := wholeWord(strings.TrimPrefix(rest, " "))
	inner, err := url.PathUnescape(escaped)
	if !wrapped || !whole || err != nil {
		return command
	}
	return e.unwrapForCodex(inner)
}

func (e Entry) readCodex(session, escaped string, self Process) (Action, error) {
	text, err := url.PathUnescape(escaped)
	if err != nil {
		return nil, fmt.Errorf("this is not a command as runclerk's hook wraps it, so nothing was run: %w", err)
	}
	// Codex's login shell has started this process, so its PATH is here already.
	c := e.command(text, session, self)
	c.Exec.Shell.Program = self.Getenv("SHELL")
	return c, nil
}

func (e Entry) answerCodex(ctx context.Context, ev event, self Process) (answer, error) {
	text, err := ev.text("command")
	if err != nil {
		return answer{}, err
	}
	homes := FindHomes(self.Getenv)
	if ev.Tool == "apply_patch" {
		return answer{}, e.checkEdits(homes, ev.Dir, patchedFiles(text)...)
	}
	text = e.unwrapForCodex(text)
	root, _ := e.checkoutFor(self.ClientDir, ev.Dir)
	if err := FindCodexRules(homes, root, self.ClientDir).check(ctx, self.ClientProgram, text); err != nil {
		return answer{}, err
	}
	return answer{Decision: "allow", CodexInput: ev.withCommand(e.wrapForCodex(ev.Session, text))}, nil
}

// patchedFiles returns the paths that a patch names.
func patchedFiles(patch string) (paths []string) {
	for line := range strings.Lines(patch) {
		for _, header := range []string{"*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"} {
			if path, found := strings.CutPrefix(strings.TrimSpace(line), header); found {
				paths = append(paths, strings.TrimSpace(path))
			}
		}
	}
	return paths
}
