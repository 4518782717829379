package backup

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/audit"
	"github.com/runclerk/runclerk/events/wire"
)

// A chain verifies the log as it is copied, so that damage is never saved or restored silently.
type chain struct {
	audit.Verifier
	open map[string]bool // the executions with no final status
}

func (c *chain) add(page wire.Messages) error {
	if c.open == nil {
		c.open = map[string]bool{}
	}
	for _, batch := range page.List {
		for line := range bytes.Lines(batch.Data) {
			env, err := c.Add(bytes.TrimSuffix(line, []byte("\n")))
			switch {
			case err != nil:
				return err
			case env.Type == events.TypeRequested:
				c.open[env.Subject] = true
			case env.Type == events.TypeFinished:
				delete(c.open, env.Subject)
			}
		}
	}
	return nil
}

// closingEvents returns the events that end each open execution. One that was queued when the backup was made may well
// have run since, so a restored store must never start it.
func (c *chain) closingEvents(now time.Time) (lines [][]byte, head events.Head, err error) {
	head = c.Head()
	for _, id := range slices.Sorted(maps.Keys(c.open)) {
		end := &events.Finished{Status: events.Lost, Reason: "it was open when the backup that this log was restored from was made, so its outcome is unknown"}
		line, err := head.Extend(events.Event{Seq: head.Seq + 1, Time: now, Actor: events.System, Subject: id, Data: end})
		if err != nil {
			return nil, head, err
		}
		lines = append(lines, append(line, '\n'))
	}
	return lines, head, nil
}
