package route

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/runclerk/runclerk/workers/files"
)

// ExitBlock is the exit code by which a hook makes any of the clients refuse a tool call, and show its stderr.
const ExitBlock = 2

// An event is what a client tells a hook.
type event struct {
	Name    string `json:"hook_event_name"`
	Session string `json:"session_id"`
	Dir     string `json:"cwd"`
	Tool    string `json:"tool_name"`
	// Input is kept whole, since a rewritten call loses each field that is not sent back.
	Input map[string]json.RawMessage `json:"tool_input"`
}

// text returns one field of the tool's input.
func (ev event) text(field string) (value string, err error) {
	if json.Unmarshal(ev.Input[field], &value) != nil {
		return "", fmt.Errorf("the call of %s has no %s, so it was not made", ev.Tool, field)
	}
	return value, nil
}

// withCommand returns the tool's input with another command.
func (ev event) withCommand(command string) map[string]json.RawMessage {
	ev.Input["command"], _ = json.Marshal(command) // A string always encodes.
	return ev.Input
}

// An answer is what a hook tells a client. The zero answer changes nothing.
type answer struct {
	Event       string                     `json:"hookEventName"`
	Context     string                     `json:"additionalContext,omitempty"`
	Decision    string                     `json:"permissionDecision,omitempty"`
	CodexInput  map[string]json.RawMessage `json:"updatedInput,omitempty"`
	GeminiInput map[string]json.RawMessage `json:"tool_input,omitempty"`
}

// Hook answers one event. After an error the process must exit with [ExitBlock].
func (e Entry) Hook(ctx context.Context, in io.Reader, out io.Writer, self Process) error {
	var ev event
	if err := json.NewDecoder(in).Decode(&ev); err != nil {
		return fmt.Errorf("the client's event cannot be read, so nothing was run: %w", err)
	}
	reply, err := e.answer(ctx, ev, self)
	if err != nil {
		return err
	}
	reply.Event = ev.Name
	return json.NewEncoder(out).Encode(struct {
		Answer answer `json:"hookSpecificOutput"`
	}{reply})
}

func (e Entry) answer(ctx context.Context, ev event, self Process) (answer, error) {
	switch {
	case ev.Name == "SessionStart" && e.Client == Claude && self.Getenv(PrefixVariable) != e.Launcher():
		return answer{}, nil // Cursor and VS Code also run Claude Code's hooks, but are not routed.
	case ev.Name == "SessionStart":
		return e.greet(ev, self)
	case e.Client == Codex:
		return e.answerCodex(ctx, ev, self)
	case e.Client == Gemini:
		return e.answerGemini(ev, self)
	}
	return answer{}, fmt.Errorf("the event %q is not one that runclerk answers: run `runclerk setup` again", ev.Name)
}

// greet tells the agent what it cannot find out by itself.
func (e Entry) greet(ev event, self Process) (answer, error) {
	root, _ := e.checkoutFor(self.ClientDir, files.Real(ev.Dir))
	temp := e.sessionTemp(ev.Session, root)
	err := files.MakeSessionTemp(temp)
	if e.Client != Codex { // One process of Codex has many conversations at once, and names that of each call.
		err = errors.Join(err, noteConversation(e.DataDir, self.Client, ev.Session))
	}
	if err != nil {
		return answer{}, err
	}
	advice := "For temp files that both need, use " + temp + "."
	// Gemini CLI's file tools keep to its workspace, and it does not start if a folder that its settings add to that is missing.
	if e.Client == Gemini {
		advice = "Keep files that both need in the project, or in " + temp + " once the user has added that with /directory add."
	}
	return answer{Context: "Your shell commands run in runclerk's sandbox, and are recorded. " +
		"They have a /tmp and a loopback of their own, which your other tools do not see. " + advice}, nil
}
