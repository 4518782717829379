package events

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	fastjson "github.com/segmentio/encoding/json"
)

// MaxLineBytes bounds one stored event.
const MaxLineBytes = 4 << 20

// An Envelope is the stored form of an event, with its payload still encoded. The attribute names
// are those of CloudEvents 1.0, plus seq, actor and prev.
type Envelope struct {
	SpecVersion string          `json:"specversion"`
	ID          string          `json:"id"`
	Source      string          `json:"source"`
	Type        Type            `json:"type"`
	Subject     string          `json:"subject,omitempty"`
	Time        time.Time       `json:"time"`
	Seq         uint64          `json:"seq"`
	Actor       string          `json:"actor"`
	Prev        string          `json:"prev"` // the hash of the previous line; empty in the first
	Data        json.RawMessage `json:"data"`
}

// ParseEnvelope reads one stored line. The result shares the line's memory.
func ParseEnvelope(line []byte) (Envelope, error) {
	var env Envelope
	rest, err := fastjson.Parse(line, &env, fastjson.DontCopyRawMessage|fastjson.DontMatchCaseInsensitiveStructFields)
	if err == nil && len(rest) > 0 {
		err = errors.New("text follows the event")
	}
	if err != nil {
		return env, fmt.Errorf("not an event: %w", err)
	}
	return env, nil
}

// Event decodes the payload.
func (env Envelope) Event() (Event, error) {
	data := newData(env.Type)
	if _, err := fastjson.Parse(env.Data, data, fastjson.DontMatchCaseInsensitiveStructFields); err != nil {
		return Event{}, fmt.Errorf("event %d has unreadable data: %w", env.Seq, err)
	}
	return Event{Seq: env.Seq, Time: env.Time, Actor: env.Actor, Subject: env.Subject, Data: data}, nil
}

// Parse reads one stored line.
func Parse(line []byte) (Event, error) {
	env, err := ParseEnvelope(line)
	if err != nil {
		return Event{}, err
	}
	return env.Event()
}

// Hash returns the SHA-256 of some bytes, in hex. An event links to the one before it by the hash of
// that stored line, without its newline.
func Hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// A Head is the end of a hash chain. The zero Head is that of an empty log.
type Head struct {
	Log  string `json:"log"`
	Seq  uint64 `json:"seq"`
	Hash string `json:"hash"`
}

// Encode returns the stored form of a payload, or an error if that is too large for a line.
func Encode(data Data) ([]byte, error) {
	const most = MaxLineBytes - 64<<10 // the rest is ample for the envelope
	encoded, err := json.Marshal(data)
	if len(encoded) > most {
		return nil, fmt.Errorf("its record would take %d bytes, and the limit is %d", len(encoded), most)
	}
	return encoded, err
}

// Source returns the source attribute of the log's events.
func (h *Head) Source() string { return "urn:runclerk:" + h.Log }

// Extend returns the stored line of the event that follows h, and moves h past it.
func (h *Head) Extend(e Event) ([]byte, error) {
	if e.Seq != h.Seq+1 {
		return nil, fmt.Errorf("event %d cannot follow event %d", e.Seq, h.Seq)
	}
	if opened, ok := e.Data.(*Opened); ok {
		h.Log = opened.Log
	}
	data, err := Encode(e.Data)
	if err != nil {
		return nil, err
	}
	line, err := json.Marshal(&Envelope{
		SpecVersion: "1.0", ID: strconv.FormatUint(e.Seq, 10), Source: h.Source(),
		Type: e.Data.Type(), Subject: e.Subject, Time: e.Time.UTC(),
		Seq: e.Seq, Actor: e.Actor, Prev: h.Hash, Data: data,
	})
	if err != nil {
		return nil, err
	}
	h.Seq, h.Hash = e.Seq, Hash(line)
	return line, nil
}

// A Break is the first place where a log is not the chain that was written.
type Break struct {
	Seq    uint64 // the first event that cannot be relied on
	Reason string
}

func (b *Break) Error() string { return fmt.Sprintf("event %d: %s", b.Seq, b.Reason) }

// Follow moves h past an event whose line has the given hash, or returns a [*Break].
func (h *Head) Follow(env Envelope, hash string) error {
	switch {
	case env.Seq != h.Seq+1:
		return &Break{h.Seq + 1, fmt.Sprintf("it is missing or out of order: event %d stands in its place", env.Seq)}
	case env.Prev != h.Hash:
		return &Break{max(h.Seq, 1), fmt.Sprintf("it was altered, or the link to it in event %d was", env.Seq)}
	case h.Seq == 0:
		e, err := env.Event()
		opened, ok := e.Data.(*Opened)
		if err != nil || !ok {
			return &Break{1, "a log must begin with " + string(TypeOpened)}
		}
		h.Log = opened.Log
	}
	h.Seq, h.Hash = env.Seq, hash
	return nil
}
