package clients

import (
	"encoding/json"
	"errors"
	"os"
	"strings"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/textfile"
	"github.com/runclerk/runclerk/ops/route"
	"github.com/runclerk/runclerk/ops/setup/edits"
	"github.com/runclerk/runclerk/ops/setup/jsonedit"
)

const serverName = "runclerk"

// A server is an entry for an MCP server, with the fields of every client that keeps those in JSON.
type server struct {
	Type    string   `json:"type,omitempty"`
	Command string   `json:"command"`
	Args    []string `json:"args"`
	Trust   bool     `json:"trust,omitempty"`
}

// A hookGroup is an element of the list of hooks for one event.
type hookGroup struct {
	Matcher string `json:"matcher,omitempty"`
	Hooks   []hook `json:"hooks"`
}

type hook struct {
	Name      string `json:"name,omitempty"`
	Type      string `json:"type"`
	Command   string `json:"command"`
	OnFailure string `json:"onFailure,omitempty"`
}

func hookCommand(entry route.Entry) string {
	return display.Quote(entry.Launcher()) + " " + route.HookFlag
}

// addHook adds a project's hook for an event, in place of the one that an earlier setup added.
func addHook(entry route.Entry, event, matcher string, h hook) jsonedit.Addition {
	h.Type = "command"
	return jsonedit.Append(hookGroup{matcher, []hook{h}}, "hooks", event).Replacing(route.Folder + "/" + entry.ID())
}

// inJSONC is a change to a file of JSON that may have comments.
func inJSONC(path, purpose string, additions ...jsonedit.Addition) edits.Change {
	add := func(text string) (string, error) { return jsonedit.Add(text, additions...) }
	return edits.Change{Path: path, Purpose: purpose, Add: add, Remove: jsonedit.Remove}
}

// inJSON is a change to a file that its client ignores unless it is plain JSON.
func inJSON(path, purpose string, additions ...jsonedit.Addition) edits.Change {
	change := inJSONC(path, purpose, additions...)
	change.Add = func(text string) (string, error) {
		added, err := jsonedit.Add(text, additions...)
		if err == nil && !json.Valid([]byte(added)) {
			err = errors.New("it has a comment or a trailing comma, which its client does not read: take that out")
		}
		return added, err
	}
	return change
}

// textOf returns a file's text. One that cannot be read sets nothing, for its client too.
func textOf(path string) string {
	data, _ := os.ReadFile(path)
	text, _ := textfile.Decode(data)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// A layer is one of the settings files that a client merges.
type layer[T any] struct {
	path     string
	settings T
}

// readLayers reads what it can of each file.
func readLayers[T any](paths ...string) (layers []layer[T]) {
	for _, path := range paths {
		l := layer[T]{path: path}
		_ = jsonedit.Decode(textOf(path), &l.settings)
		layers = append(layers, l)
	}
	return layers
}

// lastSet returns the last file that sets a switch, and whether that turns it on.
func lastSet[T any](layers []layer[T], field func(T) *bool) (path string, on bool) {
	for _, l := range layers {
		if value := field(l.settings); value != nil {
			path, on = l.path, *value
		}
	}
	return path, on
}
