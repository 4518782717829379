package store

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/store/texts"
)

// Absences knows why the log says that something beside it is not there. It has only what is durable.
type Absences struct {
	mu       sync.RWMutex
	erasures []Erasure // in the log's order
	erased   map[string]Erasure
	lost     map[uint64]bool // by the seq of the text's event
}

// An Erasure is an erased event.
type Erasure struct {
	Event events.Event `json:"-"`
	Seq   uint64       `json:"seq"`
	ID    string       `json:"id"`
	events.Erased
}

func newAbsences() *Absences {
	return &Absences{erased: map[string]Erasure{}, lost: map[uint64]bool{}}
}

func (a *Absences) apply(list []events.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range list {
		switch data := e.Data.(type) {
		case *events.Erased:
			erasure := Erasure{e, e.Seq, e.Subject, *data}
			a.erasures, a.erased[e.Subject] = append(a.erasures, erasure), erasure
		case *events.TextLost:
			a.lost[data.Event] = true
		}
	}
}

// Erased returns an execution's erasure, and false if it has none.
func (a *Absences) Erased(id string) (Erasure, bool) {
	a.mu.RLock()
	defer a.mu.RUnlock()
	erasure, ok := a.erased[id]
	return erasure, ok
}

// Erasures returns them all, oldest first. The caller must not change them.
func (a *Absences) Erasures() []Erasure {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return slices.Clip(a.erasures)
}

// Lost reports whether a crash kept a text from being stored.
func (a *Absences) Lost(ref events.TextRef) bool {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return a.lost[ref.Seq]
}

// UnsavedTexts returns the events whose texts a crash kept from being stored. Only those of the log's last batch
// can be such, and only if nothing has acted on that batch. Call it before the first write.
func (s *Store) UnsavedTexts(ctx context.Context) (unsaved []events.Event, err error) {
	at := s.History.Position()
	if s.witness.saw.Seq == at.Seq {
		return nil, nil
	}
	lines, err := s.Journal.Lines(ctx, at.Batch)
	if err != nil {
		return nil, err
	}
	reader := s.Texts.Reader()
	for _, line := range lines {
		e, err := events.Parse(line)
		if err != nil {
			return nil, err
		}
		ref, has := e.Text()
		_, erased := s.Absences.Erased(e.Subject)
		if !has || erased || s.Absences.Lost(ref) {
			continue
		}
		if _, err := reader.Get(ctx, ref); errors.Is(err, texts.ErrMissing) {
			unsaved = append(unsaved, e)
		} else if err != nil {
			return nil, err
		}
	}
	return unsaved, nil
}

// DropStrayTexts removes the texts whose events a crash kept from being stored. Call it once no earlier
// leader can write the log, and before the first request.
func (s *Store) DropStrayTexts(ctx context.Context) error {
	return s.Texts.DropStrays(ctx, func(text events.Text) (bool, error) {
		if text.ID() == "" { // That is damage, for a verification to report.
			return false, nil
		}
		x, err := s.History.Get(ctx, text.ID())
		referred := slices.ContainsFunc(x.Texts(), func(ref events.TextRef) bool { return ref.Digest == text.Digest() })
		return !referred && !x.Status.Final(), err
	})
}
