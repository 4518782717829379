package audit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/runclerk/runclerk/events"
)

// A Verifier checks a log line by line, from its first event. It keeps only the head, so a log of
// any length takes the same memory. Each error is an [*events.Break], unless a checkpoint is bad.
type Verifier struct {
	// Checkpoints are kept elsewhere. The log must reach each, and agree with it.
	Checkpoints []string

	head      events.Head
	publicKey string
	pinned    []events.Head
	sealed    bool // the last event is a valid seal
	// suspect is a break that the next line can place exactly, and suspectHash that of its line.
	suspect     *events.Break
	suspectHash string
}

// Head returns the last event that was found good.
func (v *Verifier) Head() events.Head { return v.head }

// PublicKey returns the key that the log's first event names.
func (v *Verifier) PublicKey() string { return v.publicKey }

// Add checks the next line. Its envelope is returned only if the line is good.
func (v *Verifier) Add(line []byte) (events.Envelope, error) {
	env, err := events.ParseEnvelope(line)
	if v.suspect != nil {
		// If this line does not link to the one before either, that one was changed, and not its predecessor.
		if err == nil && env.Seq == v.suspect.Seq+2 && env.Prev != v.suspectHash {
			return events.Envelope{}, &events.Break{Seq: v.suspect.Seq + 1, Reason: "it was altered"}
		}
		return events.Envelope{}, v.suspect
	}
	if err != nil {
		return events.Envelope{}, &events.Break{Seq: v.head.Seq + 1, Reason: err.Error()}
	}
	before, hash := v.head, events.Hash(line)
	if err := v.head.Follow(env, hash); err != nil {
		if at, _ := errors.AsType[*events.Break](err); at.Seq == before.Seq {
			v.suspect, v.suspectHash = at, hash
			return events.Envelope{}, nil
		}
		return events.Envelope{}, err
	}
	if err := v.checkSignatures(line, env, before); err != nil {
		v.head = before
		return events.Envelope{}, err
	}
	return env, nil
}

func (v *Verifier) checkSignatures(line []byte, env events.Envelope, before events.Head) error {
	v.sealed = env.Type == events.TypeSealed
	if v.sealed || env.Seq == 1 {
		e, err := env.Event()
		if err != nil {
			return &events.Break{Seq: env.Seq, Reason: err.Error()}
		}
		switch data := e.Data.(type) {
		case *events.Opened:
			err = v.pin(data.PublicKey)
		case *events.Sealed:
			err = v.checkSeal(line, env, data, before)
		}
		if err != nil {
			return err
		}
	}
	for _, pinned := range v.pinned {
		if pinned.Seq == v.head.Seq && pinned != v.head {
			return &events.Break{Seq: env.Seq, Reason: "it is not the event that the checkpoint signs, so it or the chain before it was rewritten"}
		}
	}
	return nil
}

func (v *Verifier) pin(publicKey string) error {
	v.publicKey = publicKey
	for _, checkpoint := range v.Checkpoints {
		head, err := Open(checkpoint, publicKey)
		if err != nil {
			return err
		}
		v.pinned = append(v.pinned, head)
	}
	return nil
}

func (v *Verifier) checkSeal(line []byte, env events.Envelope, seal *events.Sealed, before events.Head) error {
	head, more, err := open(seal.Checkpoint, v.publicKey)
	switch {
	case err != nil:
		return &events.Break{Seq: env.Seq, Reason: err.Error()}
	case head != before:
		return &events.Break{Seq: before.Seq, Reason: fmt.Sprintf("it is not the event that the seal in event %d signs, so it or the chain before it was rewritten", env.Seq)}
	case more != sealLine(env.Time, env.Actor), env.ID != strconv.FormatUint(env.Seq, 10),
		env.SpecVersion != "1.0", env.Source != before.Source(), env.Subject != "",
		!bytes.Contains(line, []byte(`"time":"`+env.Time.Format(time.RFC3339Nano))): // The parser overlooks a wrong separator.
		return &events.Break{Seq: env.Seq, Reason: "it was altered"}
	}
	return nil
}

// End checks that the log reaches as far as it should: to the given number of events, and to each
// checkpoint.
func (v *Verifier) End(least uint64) error {
	if v.suspect != nil {
		return v.suspect
	}
	for _, pinned := range v.pinned {
		least = max(least, pinned.Seq)
	}
	least = max(least, 1)
	if v.head.Seq < least {
		return &events.Break{Seq: v.head.Seq + 1, Reason: fmt.Sprintf("it is missing: the log is cut short, and should reach event %d", least)}
	}
	return nil
}

// Export checks a whole export: JSON Lines that end with a sealed event. No stored line has a
// carriage return or a byte order mark, so what an editor or a shell did about those is undone.
func (v *Verifier) Export(r io.Reader) error {
	lines := bufio.NewScanner(transform.NewReader(bufio.NewReaderSize(r, 256<<10), unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 256<<10), events.MaxLineBytes+len("\r\n"))
	for lines.Scan() {
		if line := lines.Bytes(); len(line) > 0 {
			if _, err := v.Add(line); err != nil {
				return err
			}
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return &events.Break{Seq: v.head.Seq + 1, Reason: "its line is longer than any event can be"}
	} else if err != nil {
		return err
	}
	if err := v.End(0); err != nil || v.sealed {
		return err
	}
	return &events.Break{Seq: v.head.Seq + 1, Reason: "it is missing: an export ends with a " + string(events.TypeSealed) + " event, so this one is cut short"}
}
