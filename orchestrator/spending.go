package orchestrator

import (
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/runclerk/runclerk/events/disk"
	"github.com/runclerk/runclerk/events/wire"
)

// The log is never cut, so an actor cannot be given a quota of it, only a pace. The private store
// drops its oldest values when it is full, so a flood of inputs would drop those of others.
const (
	spendingPeriod = 24 * time.Hour
	// maxInputBytes is a quarter of the private store.
	maxInputBytes = 256 << 20
	// executionBytes is about what an execution's later events and its rows in the read model take.
	executionBytes = 3 << 10
	// noticeBytes is about the most that a refusal takes, in the log and in the read model.
	noticeBytes = 4 << 10
	// projectBytes is for the folders that a worker, perhaps the server's own, keeps of each project that it has seen.
	projectBytes = 16 << 10
)

// spending counts what each actor has added to the log and the private store in the current period.
type spending struct {
	mu     sync.Mutex
	actors map[string]cost
	since  time.Time
}

type cost struct{ log, inputs int64 }

// spend counts a write that an actor asks for, or refuses it. dir is the data directory.
func (s *spending) spend(dir, actor string, c cost, now time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.actors == nil || now.Sub(s.since) >= spendingPeriod {
		s.actors, s.since = map[string]cost{}, now
	}
	spent := s.actors[actor]
	limit := disk.Share(dir, spent.log+spent.inputs) / 2
	spent = cost{spent.log + c.log, spent.inputs + c.inputs}
	wait := s.since.Add(spendingPeriod).Sub(now).Round(time.Minute)
	switch {
	case spent.inputs > maxInputBytes:
		return wire.Errorf(wire.LimitExceeded, "%s has sent %s of content and variables today, which is the limit: pass long text in a file, or try again in %s",
			actor, humanize.IBytes(maxInputBytes), wait)
	case spent.log+spent.inputs > limit:
		return wire.Errorf(wire.LimitExceeded, "%s has added %s of commands and content to the server today, which is its share of the free disk: try again in %s, or ask an admin to free some space",
			actor, humanize.IBytes(uint64(limit)), wait)
	}
	s.actors[actor] = spent
	return nil
}

// spend applies the daily limits to a token. The owner of the data directory has none.
func (o *Orchestrator) spend(actor string, c cost) error {
	if !o.hasToken(actor) {
		return nil
	}
	return o.spending.spend(string(o.Store.Dir), actor, c, time.Now())
}
