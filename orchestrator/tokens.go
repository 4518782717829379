package orchestrator

import (
	"context"
	"regexp"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// A token's name becomes one element of a subject.
var tokenName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,39}$`)

func (o *Orchestrator) createToken(_ context.Context, c caller, t wire.NewToken) (wire.Identity, error) {
	invalid := func(format string, args ...any) (wire.Identity, error) {
		return wire.Identity{}, wire.Errorf(wire.InvalidRequest, format, args...)
	}
	_, badHash := wire.ParseDigest(t.SHA256)
	switch {
	case !tokenName.MatchString(t.Name):
		return invalid("a token's name is at most 40 small letters, digits, - and _, and %.60q is not", t.Name)
	case t.Name == wire.Local || t.Name == wire.Node || t.Name == o.Owner:
		return invalid("the history knows the server itself as %s: choose another name", t.Name)
	case !everyone.admits(caller{role: t.Role}):
		return invalid("the role must be agent, reviewer, worker or admin")
	case t.Role == events.Admin && len(t.Projects) > 0:
		return invalid("an admin can make any token, so it cannot be held to some projects: use the role reviewer")
	case badHash != nil || len(t.Projects) > 1000:
		return invalid("a token needs a SHA-256, and at most 1,000 projects")
	}
	for _, project := range t.Projects {
		if err := wire.CheckProjectName(project); err != nil {
			return wire.Identity{}, err
		}
	}
	if len(t.Projects) == 0 {
		t.Projects = nil
	}
	return t.Identity, o.decide(store.Command, func(s *schedule.State, now time.Time) error { return s.CreateToken(now, c.actor, t) })
}

func (o *Orchestrator) revokeToken(_ context.Context, c caller, name string) (wire.None, error) {
	err := o.decide(store.Outcome, func(s *schedule.State, now time.Time) error { return s.RevokeToken(now, c.actor, name) })
	if err == nil {
		err = o.conn.Publish(wire.RevokedSubject, nil)
	}
	return wire.None{}, err
}

func (o *Orchestrator) tokens(context.Context, caller, wire.None) ([]wire.Identity, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.state.Tokens(time.Now()), nil
}

func (o *Orchestrator) identify(_ context.Context, _ caller, sha256 string) (wire.Identity, error) {
	if o.Store.Fault != nil {
		return wire.Identity{}, wire.Errorf(o.Store.Fault.Code, "the server cannot use its log: `runclerk status` on that machine says why")
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	id, good := o.state.Identify(time.Now(), sha256)
	if !good {
		return wire.Identity{}, errUnknownToken
	}
	return id, nil
}
