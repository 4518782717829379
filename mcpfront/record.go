package mcpfront

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
)

// record returns the record of a view. It clips the arguments and content, which the caller already knows, to leave
// room for the output.
func (s shape) record(view wire.View, terse bool) wire.Record {
	room, hosts, denials := cmp.Or(s.outputBytes, 1200), 10, 8
	if terse {
		room, hosts, denials = 100, 1, 2
	}
	r := view.Record()
	r.Args, r.Reason = clipWords(r.Args, room), display.Clip(display.Plain([]byte(r.Reason)), max(room, 400))
	r.Command = clipCommand(r.Command, s.commandRoom(room))
	r.Hosts, r.Denials = r.Hosts[:min(len(r.Hosts), hosts)], r.Denials[:min(len(r.Denials), denials)]
	r.Content = maps.Clone(r.Content)
	for key, value := range r.Content {
		r.Content[key] = display.Clip(value, room/len(r.Content))
	}
	if more := view.Next.Offset != view.Size; more && (s.look.Page || s.look.Grep != "") {
		r.Truncated = new(true)
	}
	r.Next = s.next(view, *r.Truncated)
	if r.Next != "" {
		r.Cursor = view.Next.String()
	}
	return r
}

// commandRoom returns how much of a command a result repeats. Whoever waits for one has just sent it.
func (s shape) commandRoom(room int) int {
	if s.look.Content {
		return room
	}
	return min(room, 200)
}

// clipCommand returns as much of a command as takes room bytes in JSON, where a character may take six.
func clipCommand(command *string, room int) *string {
	if command == nil {
		return nil
	}
	for keep := room; ; keep /= 2 {
		clipped := display.Clip(*command, keep)
		encoded, _ := json.Marshal(clipped) // Strings always encode.
		if len(encoded) <= room+len(`"…"`) {
			return &clipped
		}
	}
}

func clipWords(words []string, room int) []string {
	for i, w := range words {
		if len(w) > room {
			return append(slices.Clone(words[:i]), display.Clip(w, max(room, 0)))
		}
		room -= len(w) + len(`"",`)
	}
	return words
}

// next returns the exact call that the agent should make next, or "" if there is nothing more to get.
func (s shape) next(view wire.View, truncated bool) string {
	x := view.Execution
	args := struct {
		TaskID string `json:"task_id"`
		Grep   string `json:"grep,omitempty"`
		Cursor string `json:"cursor"`
	}{TaskID: x.ID, Cursor: view.Next.String()}
	tool, before, after := "wait", "", ""
	switch {
	case x.Status == events.AwaitingApproval:
		before = fmt.Sprintf("ask the user to run `runclerk approve %s` in their own terminal, then call ", x.ID)
		if view.ReviewURL != "" {
			before = fmt.Sprintf("ask the user to have a reviewer run `runclerk approve %s` (or open %s), then call ", x.ID, view.ReviewURL)
		}
	case truncated && (s.look.Page || s.look.Grep != ""):
		tool, args.Grep = "logs", s.look.Grep
	case !x.Status.Final():
	case truncated && view.OutputError == nil:
		tool, args.Cursor, after = "logs", s.look.From.String(), " pages through all of the output; grep or tail in place of cursor finds a part"
	default:
		return ""
	}
	encoded, _ := json.Marshal(args) // Strings always encode.
	return before + tool + " " + string(encoded) + after
}

// prose is the text form of a task's record, for the clients that show the model nothing else.
// It repeats a command only for a look that asks what the execution was given.
func prose(r wire.Record, view wire.View, look wire.Look) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s: %s", r.TaskName, r.Status)
	if r.Unreviewed {
		b.WriteString(", unreviewed")
	}
	if r.ExitCode != nil {
		fmt.Fprintf(&b, ", exit code %d", *r.ExitCode)
	}
	if took, ok := r.Duration(); ok {
		fmt.Fprintf(&b, ", %s", took)
	}
	fmt.Fprintf(&b, " (id %s)\n%s", r.ID, display.EndLine(r.Reason))
	if r.Sandbox != events.SandboxFull && r.Sandbox != "" {
		fmt.Fprintf(&b, "sandbox: %s\n", r.Sandbox)
	}
	if r.Command != nil && look.Content {
		fmt.Fprintf(&b, "--- command ---\n%s", display.EndLine(display.Plain([]byte(*r.Command))))
	}
	if r.TempDir != "" && r.Kind == events.KindExec {
		fmt.Fprintf(&b, "temp_dir: %s\n", r.TempDir)
	}
	for _, key := range slices.Sorted(maps.Keys(view.Content)) {
		fmt.Fprintf(&b, "--- content %s ---\n%s", key, display.EndLine(display.Plain([]byte(r.Content[key]))))
	}
	for i, output := range []string{*r.Stdout, *r.Stderr} {
		if output != "" {
			fmt.Fprintf(&b, "--- %s ---\n%s", [2]string{"stdout", "stderr"}[i], display.EndLine(output))
		}
	}
	if r.DroppedBytes > 0 {
		fmt.Fprintf(&b, "%d bytes from the middle of the output were not stored\n", r.DroppedBytes)
	}
	for _, note := range r.Notes {
		b.WriteString("note: " + display.EndLine(display.Plain([]byte(note))))
	}
	for _, d := range r.Denials {
		b.WriteString(d.String() + "\n")
	}
	if r.Next != "" {
		b.WriteString("next: " + r.Next + "\n")
	}
	return b.String()
}
