// Package model is a stand-in for a language model, for tests with real agent clients. It speaks
// as much of the Anthropic, OpenAI and Gemini APIs as the clients need, makes the tool calls of a
// script one after another, and keeps what comes back. It judges nothing.
package model

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
)

// A Call is one use of a tool, in the client's own terms.
type Call struct {
	Namespace string // only in the OpenAI API
	Tool      string
	Arguments map[string]any // a JSON object, whose shape is the tool's
	Text      string         // in place of Arguments, for a tool of the OpenAI API that takes plain text
}

// A Model is an [http.Handler] for one conversation.
type Model struct {
	// Next returns the call that follows the results so far, or false at the end of the script.
	// It is also given the client's first request.
	Next func(opening string, results []string) (Call, bool)

	mu      sync.Mutex
	opening string
	results []string
}

// Opening returns the body of the first request that offered tools: the instructions, the tools and the prompt.
func (m *Model) Opening() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.opening
}

// Results returns what the model was told of each call.
func (m *Model) Results() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.results
}

// An api reads the results in a request, and writes a reply. A nil call ends the turn.
type api struct {
	read  func(body []byte) (results []string, offersTools bool)
	reply func(w io.Writer, id string, call *Call)
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var chosen api
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/messages"):
		chosen = api{readAnthropic, replyAnthropic}
	case strings.HasSuffix(path, "/responses") && r.Method == http.MethodPost:
		chosen = api{readOpenAI, replyOpenAI}
	case strings.HasSuffix(path, ":streamGenerateContent"):
		chosen = api{readGemini, replyGemini}
	default:
		http.NotFound(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body) // A request that is cut short offers no tools.
	results, offersTools := chosen.read(body)
	var call *Call
	if offersTools { // Clients also ask on their own account, as for a title.
		call = m.advance(string(body), results)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	chosen.reply(w, fmt.Sprint("call_", len(results)), call)
}

func (m *Model) advance(request string, results []string) *Call {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.opening == "" {
		m.opening = request
	}
	if len(results) > len(m.results) { // A client may shorten earlier results, so each is kept as it first came.
		m.results = append(m.results, results[len(m.results):]...)
	}
	if call, more := m.Next(m.opening, m.results); more {
		return &call
	}
	return nil
}

type object = map[string]any

func encode(value any) string {
	data, _ := json.Marshal(value) // The values are all plain.
	return string(data)
}

// send writes a server-sent event that is named after its type.
func send(w io.Writer, event object) {
	fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event["type"], encode(event))
}

// textOf returns content that is a string or a list of text parts.
func textOf(content json.RawMessage) (text string) {
	var parts []struct{ Text string }
	if json.Unmarshal(content, &text) != nil && json.Unmarshal(content, &parts) == nil {
		for _, part := range parts {
			text += part.Text
		}
	}
	return text
}
