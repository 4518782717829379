package callers

import (
	"context"
	"strings"
	"time"

	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// How long a caller has to come back: after its connection to a server has broken, and to a new orchestrator.
// A connection to a laptop's daemon ends only with one of the two processes, so it gets no time.
const (
	redialTime = 5 * time.Second
	returnTime = 15 * time.Second
)

// A watch follows the connection of one command's caller.
type watch struct {
	inbox     string          // on which that connection gets its replies
	connected context.Context // ends when it has closed
	stop      context.CancelFunc
	grace     time.Duration
	missed    time.Time // when it was first found closed
}

// watch notes that a command's caller is on the connection of this request.
func (svc *Service) watch(id string, c access.Caller) {
	inbox := c.ReplyTo[:strings.LastIndexByte(c.ReplyTo, '.')+1]
	svc.mu.Lock()
	defer svc.mu.Unlock()
	old := svc.watches[id]
	if old != nil && old.inbox == inbox && old.connected.Err() == nil {
		return
	}
	if old != nil {
		old.stop()
	}
	w := &watch{inbox: inbox}
	w.connected, w.stop = rpc.WhileAwaited(context.Background(), svc.Control, c.ReplyTo)
	if svc.Clustered || !c.Local() {
		w.grace = redialTime
	}
	svc.watches[id] = w
}

// unheard returns the watch for a command whose caller has not been heard from in this term.
func unheard() *watch {
	w := &watch{grace: returnTime}
	w.connected, w.stop = context.WithCancel(context.Background())
	w.stop()
	return w
}

func (svc *Service) forget(id string) {
	svc.mu.Lock()
	defer svc.mu.Unlock()
	if w := svc.watches[id]; w != nil {
		w.stop()
		delete(svc.watches, id)
	}
}

// Close stops watching. Call it when the term has ended.
func (svc *Service) Close() {
	svc.mu.Lock()
	defer svc.mu.Unlock()
	for _, w := range svc.watches {
		w.stop()
	}
}

// Reap cancels the commands whose callers have gone.
func (svc *Service) Reap(context.Context) error {
	ids := svc.abandoned(time.Now())
	if len(ids) == 0 {
		return nil
	}
	return svc.Core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error {
		for _, id := range ids {
			s.Abandon(now, id)
		}
		return nil
	})
}

// abandoned returns the commands whose callers have been away for too long, and forgets those that are over.
func (svc *Service) abandoned(now time.Time) (ids []string) {
	svc.mu.Lock()
	defer svc.mu.Unlock()
	svc.Core.Read(func(r core.Reader) {
		for id, w := range svc.watches {
			if !r.IsOpen(id) {
				w.stop()
				delete(svc.watches, id)
			}
		}
		for _, id := range r.Attached() {
			if svc.watches[id] == nil {
				svc.watches[id] = unheard()
			}
		}
	})
	for id, w := range svc.watches {
		if w.connected.Err() == nil {
			continue
		}
		if w.missed.IsZero() {
			w.missed = now
		}
		if now.Sub(w.missed) >= w.grace {
			ids = append(ids, id)
		}
	}
	return ids
}
