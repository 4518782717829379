package route

import (
	"errors"
	"strings"

	"github.com/runclerk/runclerk/events/display"
)

// Gemini CLI applies the user's policy to the command that a hook has rewritten, and also to the script of any
// `SHELL -c` in that. So its launcher has a shell's name and takes -c. It must not be called sh, bash or zsh,
// which Gemini CLI takes off a command before it runs it.
const (
	geminiLauncher = "dash"
	sessionFlag    = "--session="
)

// GeminiPrefix returns the start of every command that the hook has rewritten.
func (e Entry) GeminiPrefix() string { return display.Quote(e.Launcher()) + " " + RunFlag }

func (e Entry) wrapForGemini(session, command string) string {
	return e.GeminiPrefix() + " " + display.Quote(sessionFlag+session) + " -c " + display.Quote(command)
}

// unwrapForGemini returns a command without the wrapping that an agent may have copied from an earlier one.
func (e Entry) unwrapForGemini(command string) string {
	rest, wrapped := strings.CutPrefix(command, e.GeminiPrefix()+" ")
	_, rest, _ = cutWord(rest)
	rest, usual := strings.CutPrefix(rest, " -c ")
	inner, whole := wholeWord(rest)
	if !wrapped || !usual || !whole {
		return command
	}
	return e.unwrapForGemini(inner)
}

func (e Entry) readGemini(session, text string, self Process) (Action, error) {
	// The policy that allows the launcher is the user's, so it holds in their other projects too.
	if _, inside := e.checkoutFor(self.ClientDir, self.Dir); !inside && self.ClientDir != "" {
		return nil, errors.New("this Gemini CLI does not work in " + e.Root + ", so nothing was run")
	}
	return e.command(text, session, self), nil
}

func (e Entry) answerGemini(ev event, self Process) (answer, error) {
	if ev.Tool != "run_shell_command" {
		path, err := ev.text("file_path")
		if err != nil {
			return answer{}, err
		}
		return answer{}, e.checkEdits(FindHomes(self.Getenv), ev.Dir, path)
	}
	text, err := ev.text("command")
	if err != nil {
		return answer{}, err
	}
	return answer{GeminiInput: ev.withCommand(e.wrapForGemini(ev.Session, e.unwrapForGemini(text)))}, nil
}
