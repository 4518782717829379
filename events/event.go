// Package events defines what runclerk records: the event types, their stored form, the hash
// chain over them, and the fold from events to an [Execution].
//
// The package does no I/O and consults no policy. docs/audit.md specifies the stored form.
// Fields are only ever added; a new meaning gets a new type.
package events

import (
	"crypto/rand"
	"encoding/json"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"
)

// Format is the version of the stored form that this binary writes.
const Format = 1

// System is the actor of the events that nobody asked for, such as a lapsed lease.
const System = "runclerk"

// An Event is one fact in the log.
type Event struct {
	Seq     uint64 // position in the log, from 1; the only order there is
	Time    time.Time
	Actor   string
	Subject string // an execution's id, a project's key or a token's name
	Data    Data
}

// Data is the payload of an event: a pointer to one of the structs in this package.
type Data interface {
	Type() Type
}

// A Type names a kind of event.
type Type string

// The event types.
const (
	TypeOpened        Type = "runclerk.log.opened"
	TypeSealed        Type = "runclerk.log.sealed"
	TypeTrusted       Type = "runclerk.project.trusted"
	TypeUntrusted     Type = "runclerk.project.untrusted"
	TypeReviewed      Type = "runclerk.project.reviewed"
	TypeRefused       Type = "runclerk.command.refused"
	TypeRequested     Type = "runclerk.execution.requested"
	TypeApproved      Type = "runclerk.execution.approved"
	TypeStarted       Type = "runclerk.execution.started"
	TypeCancelling    Type = "runclerk.execution.cancelling"
	TypeFinished      Type = "runclerk.execution.finished"
	TypeNamed         Type = "runclerk.project.named"
	TypePushed        Type = "runclerk.project.pushed"
	TypeTokenCreated  Type = "runclerk.token.created"
	TypeTokenRevoked  Type = "runclerk.token.revoked"
	TypeSignedIn      Type = "runclerk.token.signed-in"
	TypeSignedOut     Type = "runclerk.token.signed-out"
	TypeLed           Type = "runclerk.log.led"
	TypeOutputRemoved Type = "runclerk.output.removed"
	TypeOutputTrimmed Type = "runclerk.output.trimmed"
	TypeTextLost      Type = "runclerk.text.lost"
	TypeErased        Type = "runclerk.audit.erased"
)

func newData(t Type) Data {
	switch t {
	case TypeOpened:
		return new(Opened)
	case TypeSealed:
		return new(Sealed)
	case TypeTrusted:
		return new(Trusted)
	case TypeUntrusted:
		return new(Untrusted)
	case TypeReviewed:
		return new(Reviewed)
	case TypeRefused:
		return new(Refused)
	case TypeRequested:
		return new(Requested)
	case TypeApproved:
		return new(Approved)
	case TypeStarted:
		return new(Started)
	case TypeCancelling:
		return new(Cancelling)
	case TypeFinished:
		return new(Finished)
	case TypeNamed:
		return new(Named)
	case TypePushed:
		return new(Pushed)
	case TypeTokenCreated:
		return new(TokenCreated)
	case TypeTokenRevoked:
		return new(TokenRevoked)
	case TypeSignedIn:
		return new(SignedIn)
	case TypeSignedOut:
		return new(SignedOut)
	case TypeLed:
		return new(Led)
	case TypeOutputRemoved:
		return new(OutputRemoved)
	case TypeOutputTrimmed:
		return new(OutputTrimmed)
	case TypeTextLost:
		return new(TextLost)
	case TypeErased:
		return new(Erased)
	}
	return &Unknown{Name: t}
}

// Unknown is the payload of an event that a later version wrote. It is shown and verified like
// any other, and changes no state.
type Unknown struct {
	Name Type
	json.RawMessage
}

// Type implements [Data].
func (u *Unknown) Type() Type { return u.Name }

// ValidID reports whether an id has the shape of a ULID: 26 digits and capital letters.
func ValidID(id string) bool {
	return len(id) == ulid.EncodedSize && !strings.ContainsFunc(id, func(r rune) bool { return (r < '0' || r > '9') && (r < 'A' || r > 'Z') })
}

// NewID returns a ULID with fresh entropy, so that no id can be guessed from another.
func NewID() string {
	return ulid.MustNew(ulid.Now(), rand.Reader).String()
}
