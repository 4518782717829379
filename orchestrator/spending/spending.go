// Package spending limits how much each token adds to the log and to the private store.
//
// It only counts and refuses: it removes nothing. Snapshots have a quota of their own, in package snapshots.
package spending

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/disk"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// The log is never cut, so what an actor adds to it cannot be taken back. It gets a pace, which
// leaves time to notice a flood, and a total. The private store drops its oldest values when it is
// full, so a flood of inputs would drop those of others.
const (
	period        = 24 * time.Hour
	maxInputBytes = store.PrivateBytes / 4
	// UnsavedBytes is how much may be counted before the counts are stored. A crash forgets that.
	UnsavedBytes = 256 << 10
	// ExecutionBytes is about what an execution's later events and its rows in the read model take.
	ExecutionBytes = 3 << 10
	// NoticeBytes is about the most that a refusal takes, in the log and in the read model.
	NoticeBytes = 4 << 10
	// ProjectBytes is for the folders that a worker, perhaps the server's own, keeps of each project that it has seen.
	ProjectBytes = 16 << 10
)

// accounts counts what each actor has added to the log and the private store.
type accounts struct {
	mu      sync.Mutex
	actors  map[string]store.Spent
	unsaved int64 // bytes
}

// spend counts a write that an actor asks for, or refuses it. share is [disk.Share] of the data directory.
func (s *accounts) spend(share func(has int64) int64, actor string, cost store.Cost, now time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	spent := s.actors[actor]
	if now.Sub(spent.Since).Abs() >= period {
		spent.Today, spent.Since = store.Cost{}, now
	}
	daily, total := share(spent.Today.Bytes())/2, share(spent.Ever.Bytes())*2
	spent.Today, spent.Ever = spent.Today.Plus(cost), spent.Ever.Plus(cost)
	wait := spent.Since.Add(period).Sub(now).Round(time.Minute)
	switch {
	case spent.Ever.Bytes() > total:
		return wire.Errorf(wire.LimitExceeded, "%s has added %s of commands and content to the server, which is as much as its disk has left: ask an admin to free some space",
			actor, humanize.IBytes(uint64(spent.Ever.Bytes())))
	case spent.Today.Inputs > maxInputBytes:
		return wire.Errorf(wire.LimitExceeded, "%s has sent %s of content and variables today, which is the limit: pass long text in a file, or try again in %s",
			actor, humanize.IBytes(maxInputBytes), wait)
	case spent.Today.Bytes() > daily:
		return wire.Errorf(wire.LimitExceeded, "%s has added %s of commands and content to the server today, which is its share of the free disk: try again in %s, or ask an admin to free some space",
			actor, humanize.IBytes(uint64(daily)), wait)
	}
	s.actors[actor], s.unsaved = spent, s.unsaved+cost.Bytes()
	return nil
}

// Tokens tells the holders of tokens from the other actors.
type Tokens interface{ HasToken(actor string) bool }

// A Service keeps the accounts for one term.
type Service struct {
	store    *store.Store
	tokens   Tokens
	accounts accounts
}

// New returns a service that goes on from the counts that were last saved.
func New(ctx context.Context, st *store.Store, tokens Tokens) (*Service, error) {
	actors, err := st.Private.Spending(ctx)
	if err != nil {
		return nil, err
	}
	return &Service{store: st, tokens: tokens, accounts: accounts{actors: actors}}, nil
}

// Spend counts a write that an actor asks for, or refuses it. Only tokens have limits: the owner of the data directory has none.
func (svc *Service) Spend(actor string, cost store.Cost) error {
	if !svc.tokens.HasToken(actor) {
		return nil
	}
	return svc.accounts.spend(func(has int64) int64 { return disk.Share(string(svc.store.Dir), has) }, actor, cost, time.Now())
}

// Save stores the counts once they have grown by more than slack, for the next orchestrator to go on from.
func (svc *Service) Save(ctx context.Context, slack int64) error {
	if svc.store.Room(store.Outcome) != nil {
		return nil // The store reports that itself.
	}
	s := &svc.accounts
	s.mu.Lock()
	actors, unsaved := maps.Clone(s.actors), s.unsaved
	s.mu.Unlock()
	if unsaved <= slack {
		return nil
	}
	if err := svc.store.Private.SaveSpending(ctx, actors); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved -= unsaved
	return nil
}
