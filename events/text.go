package events

import (
	"crypto/rand"
	"encoding/json"

	"github.com/oklog/ulid/v2"
)

// A Text holds words that may have to be erased, and that the log must therefore not hold: a shell
// command, or the [Details] of its outcome. It is stored beside the log, and its event has its digest.
//
//	version (1 byte: 1) | execution id (26 bytes of text) | salt (16) | body
//
// The salt is stored nowhere else, so the digest gives nothing away once the text is erased.
type Text []byte

const (
	textVersion = 1
	saltStart   = 1 + ulid.EncodedSize
	bodyStart   = saltStart + 16
)

// NewText returns a text of an execution, with a fresh salt.
func NewText(id string, body []byte) Text {
	text := make(Text, bodyStart, bodyStart+len(body))
	text[0] = textVersion
	copy(text[1:saltStart], id)
	rand.Read(text[saltStart:])
	return append(text, body...)
}

// ID returns the id of the text's execution, or "" if the bytes are no text.
func (t Text) ID() string {
	if len(t) < bodyStart || t[0] != textVersion {
		return ""
	}
	return string(t[1:saltStart])
}

// Digest returns what the text's event holds in its place.
func (t Text) Digest() string { return Hash(t) }

// Body returns the words.
func (t Text) Body() []byte { return t[bodyStart:] }

// Salted returns another digest in a form that says nothing once the text is erased.
func (t Text) Salted(digest string) string {
	return Hash(append([]byte(digest), t[saltStart:bodyStart]...))
}

// A TextRef says which text belongs to an event.
type TextRef struct {
	Seq    uint64 `json:"seq"` // of the event
	Digest string `json:"digest"`
}

// Text returns the reference to an event's text, and false if it has none.
func (e Event) Text() (TextRef, bool) {
	ref := TextRef{Seq: e.Seq}
	switch data := e.Data.(type) {
	case *Requested:
		ref.Digest = data.Text
	case *Finished:
		ref.Digest = data.Text
	}
	return ref, ref.Digest != ""
}

// Texts returns the references to an execution's texts: its command, and then the details of its outcome if it has any.
func (x Execution) Texts() (refs []TextRef) {
	if x.Requested == nil || x.Requested.Text == "" {
		return nil
	}
	refs = append(refs, TextRef{x.Seq, x.Requested.Text})
	if x.Finished != nil && x.Finished.Text != "" {
		refs = append(refs, TextRef{x.FinishedSeq, x.Finished.Text})
	}
	return refs
}

// Details are the parts of a shell command's outcome that can quote the command or its output.
type Details struct {
	Reason   string   `json:"reason,omitempty"`
	Denials  []Denial `json:"denials,omitempty"`
	Hosts    []Host   `json:"hosts,omitempty"`
	Withheld []string `json:"withheld,omitempty"`
	LeftOut  []string `json:"left_out,omitempty"`
}

// Details returns the details that an outcome holds.
func (f Finished) Details() Details {
	return Details{f.Reason, f.Denials, f.Hosts, f.Withheld, f.LeftOut}
}

// TakeDetails moves an outcome's details into a text, and returns that, or nil if there are none.
// Of each denial the kind stays.
func (f *Finished) TakeDetails(id string) Text {
	body, _ := json.Marshal(f.Details()) // Strings always encode.
	if string(body) == "{}" {
		return nil
	}
	var kinds []Denial
	for _, d := range f.Denials {
		kinds = append(kinds, Denial{Kind: d.Kind, Likely: d.Likely})
	}
	text := NewText(id, body)
	*f = f.With(Details{Denials: kinds})
	f.Text = text.Digest()
	return text
}

// With returns an outcome with other details.
func (f Finished) With(d Details) Finished {
	f.Reason, f.Denials, f.Hosts, f.Withheld, f.LeftOut = d.Reason, d.Denials, d.Hosts, d.Withheld, d.LeftOut
	return f
}

// TextLost records that an event was stored and its text was not, since a crash came between the two
// writes. Nothing had acted on that event. Its subject is the execution.
type TextLost struct {
	Event uint64 `json:"event"`
}

// Erased records that a person had removed all that is stored of an execution beside the log. It says where
// that was, so that each node can finish the removal from this event alone. Its subject is the execution.
type Erased struct {
	Project string   `json:"project"`
	Texts   []uint64 `json:"texts,omitempty"`  // the events that had one
	Inputs  string   `json:"inputs,omitempty"` // the private record
	// Output is nil if the execution never started.
	Output *ErasedOutput `json:"output,omitempty"`
	// Changes names the snapshots that held what it changed.
	Changes []string `json:"changes,omitempty"`
}

// ErasedOutput says where an execution's frames were: on a lane, past After, up to Last.
type ErasedOutput struct {
	Lane  int    `json:"lane"`
	After uint64 `json:"after"`
	Last  uint64 `json:"last"`
}

// Type implements [Data].
func (*TextLost) Type() Type { return TypeTextLost }

// Type implements [Data].
func (*Erased) Type() Type { return TypeErased }

// Removals returns the types of the events that explain why something beside the log is gone.
func Removals() []Type { return []Type{TypeOutputRemoved, TypeOutputTrimmed, TypeErased} }
