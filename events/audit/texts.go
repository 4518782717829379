package audit

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// A TextCheck compares the stored texts with the digests in the log. It reads both in step, once.
type TextCheck struct {
	next func() (msg wire.Message, ok bool, err error)

	intact    int
	reached   uint64 // no text that is still to come belongs to an event before this
	ended     bool
	unclaimed map[string][]events.Text // by execution: those that are read, and whose events are still to come
	commands  map[string]events.Text   // of the open executions
	flaws     []flaw
	erased    map[string]bool
	lost      map[uint64]bool
}

// A TextReport counts the texts: the commands, and the details of their outcomes.
type TextReport struct {
	Intact  int
	Erased  int      // as the log says
	Lost    int      // in a crash, as the log says
	Missing []string // executions with a text that is gone, and the log does not say why
	Altered []string // executions with a text that is not the one in the log
}

type flaw struct {
	id      string
	seq     uint64
	altered bool
}

// NewTextCheck returns a check that takes the stored texts from next, which returns false after the last.
func NewTextCheck(next func() (wire.Message, bool, error)) *TextCheck {
	return &TextCheck{
		next: next, unclaimed: map[string][]events.Text{}, commands: map[string]events.Text{}, erased: map[string]bool{}, lost: map[uint64]bool{},
	}
}

// Command returns the intact command of an execution whose end has not been added yet, or nil.
func (c *TextCheck) Command(id string) events.Text { return c.commands[id] }

// Add takes the log's next good event.
func (c *TextCheck) Add(env events.Envelope) error {
	switch env.Type {
	case events.TypeRequested, events.TypeFinished:
		delete(c.commands, env.Subject)
		if !mayHaveText(env) {
			return nil
		}
	case events.TypeErased, events.TypeTextLost:
	default:
		return nil
	}
	e, err := env.Event()
	if err != nil {
		return &events.Break{Seq: env.Seq, Reason: err.Error()}
	}
	switch data := e.Data.(type) {
	case *events.Erased:
		c.erased[e.Subject] = true
	case *events.TextLost:
		c.lost[data.Event] = true
	}
	if ref, ok := e.Text(); ok {
		return c.judge(e, ref)
	}
	return nil
}

// mayHaveText spares decoding the events of tasks, which would double the time of a verification.
func mayHaveText(env events.Envelope) bool { return bytes.Contains(env.Data, []byte(`"text"`)) }

func (c *TextCheck) judge(e events.Event, ref events.TextRef) error {
	if err := c.readPast(ref.Seq); err != nil {
		return err
	}
	stored := c.unclaimed[e.Subject]
	i := slices.IndexFunc(stored, func(text events.Text) bool { return text.Digest() == ref.Digest })
	if i < 0 {
		c.flaws = append(c.flaws, flaw{e.Subject, ref.Seq, len(stored) > 0})
		return nil
	}
	c.intact++
	if e.Data.Type() == events.TypeRequested {
		c.commands[e.Subject] = stored[i]
	}
	c.unclaimed[e.Subject] = slices.Delete(stored, i, i+1)
	if len(stored) == 1 {
		delete(c.unclaimed, e.Subject)
	}
	return nil
}

// readPast reads the texts of an event's subject, and the first of a later one.
func (c *TextCheck) readPast(seq uint64) error {
	for c.reached <= seq && !c.ended {
		msg, ok, err := c.next()
		if err != nil {
			return err
		}
		c.ended = !ok
		number, _ := strconv.ParseUint(strings.TrimPrefix(msg.Subject, string(wire.TextStream)+"."), 10, 64)
		c.reached = number * wire.EventsPerTextSubject
		if text := events.Text(msg.Data); text.ID() != "" {
			c.unclaimed[text.ID()] = append(c.unclaimed[text.ID()], text)
		}
	}
	return nil
}

// Report returns the findings, once the whole log has been added.
func (c *TextCheck) Report() TextReport {
	report := TextReport{Intact: c.intact}
	for _, f := range c.flaws {
		switch {
		case c.erased[f.id]:
			report.Erased++
		case c.lost[f.seq]:
			report.Lost++
		case f.altered:
			report.Altered = append(report.Altered, f.id)
		default:
			report.Missing = append(report.Missing, f.id)
		}
	}
	return report
}
