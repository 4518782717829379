package access

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// tokens holds those that are not revoked, by name.
type tokens map[string]*events.TokenCreated

func (ts tokens) Apply(e events.Event) {
	switch data := e.Data.(type) {
	case *events.TokenCreated:
		ts[e.Subject] = data
	case *events.TokenRevoked:
		delete(ts, e.Subject)
	}
}

// byName returns the token of a name, and whether that is good now.
func (ts tokens) byName(now time.Time, name string) (wire.Identity, bool) {
	t := ts[name]
	if t == nil {
		return wire.Identity{}, false
	}
	return wire.Identity{Name: name, Role: t.Role, Projects: t.Projects, Expires: t.Expires}, t.Expires.IsZero() || now.Before(t.Expires)
}

// byHash returns the token that has a hash, and whether that is good now.
func (ts tokens) byHash(now time.Time, sha256 string) (wire.Identity, bool) {
	for name, t := range ts {
		if t.SHA256 == sha256 {
			return ts.byName(now, name)
		}
	}
	return wire.Identity{}, false
}

func (ts tokens) list(now time.Time) []wire.Identity {
	all := []wire.Identity{}
	for _, name := range slices.Sorted(maps.Keys(ts)) {
		id, _ := ts.byName(now, name)
		all = append(all, id)
	}
	return all
}

func (ts tokens) create(s *schedule.State, now time.Time, actor string, t wire.NewToken) error {
	owner, known := ts.byHash(now, t.SHA256)
	if known && owner.Name == t.Name {
		return nil
	}
	if _, taken := ts.byName(now, t.Name); taken || known {
		return wire.Errorf(wire.Conflict, "there is a token named %s already: revoke it first, or choose another name", t.Name)
	}
	return s.Record(now, actor, t.Name, &events.TokenCreated{Role: t.Role, Projects: t.Projects, SHA256: t.SHA256, Expires: t.Expires})
}

func (ts tokens) revoke(s *schedule.State, now time.Time, actor, name string) error {
	if ts[name] == nil {
		return wire.Errorf(wire.NotFound, "there is no token named %.60q: `runclerk token list` shows them", name)
	}
	if err := s.Record(now, actor, name, &events.TokenRevoked{}); err != nil {
		return err
	}
	s.RejectWaiting(now, actor, name, "the token that asked for it was revoked")
	return nil
}

// A token's name becomes one element of a subject.
var tokenName = lazy.Regexp(`^[a-z0-9][a-z0-9_-]{0,39}$`)

// CreateToken adds a token. Adding the same one again does nothing.
func (svc *Service) CreateToken(_ context.Context, c Caller, t wire.NewToken) (wire.Identity, error) {
	invalid := func(format string, args ...any) (wire.Identity, error) {
		return wire.Identity{}, wire.Errorf(wire.InvalidRequest, format, args...)
	}
	_, badHash := wire.ParseDigest(t.SHA256)
	switch {
	case !tokenName().MatchString(t.Name):
		return invalid("a token's name is at most 40 small letters, digits, - and _, and %.60q is not", t.Name)
	case t.Name == wire.Local || t.Name == wire.Node || t.Name == svc.Owner:
		return invalid("the history knows the server itself as %s: choose another name", t.Name)
	case !Everyone.Admits(Caller{Role: t.Role}):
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
	return t.Identity, svc.Core.Decide(store.Command, func(s *schedule.State, now time.Time) error { return svc.tokens.create(s, now, c.Actor, t) })
}

// RevokeToken ends a token. What its holder asked for and has not started is rejected.
func (svc *Service) RevokeToken(_ context.Context, c Caller, name string) (wire.None, error) {
	err := svc.Core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error { return svc.tokens.revoke(s, now, c.Actor, name) })
	if err == nil {
		err = svc.Revoked()
	}
	return wire.None{}, err
}

// Tokens returns the tokens that are not revoked, by name. Some may have expired.
func (svc *Service) Tokens(context.Context, Caller, wire.None) (all []wire.Identity, _ error) {
	svc.Core.Read(func(core.Reader) { all = svc.tokens.list(time.Now()) })
	return all, nil
}

// Identify returns the token that has a hash, if that is good now.
func (svc *Service) Identify(_ context.Context, _ Caller, sha256 string) (wire.Identity, error) {
	if svc.Fault != nil {
		return wire.Identity{}, svc.errNoTokens()
	}
	var id wire.Identity
	var good bool
	svc.Core.Read(func(core.Reader) { id, good = svc.tokens.byHash(time.Now(), sha256) })
	if !good {
		return wire.Identity{}, errUnknownToken
	}
	return id, nil
}

// HasToken reports whether an actor is a token that is good now.
func (svc *Service) HasToken(actor string) (good bool) {
	svc.Core.Read(func(core.Reader) { _, good = svc.tokens.byName(time.Now(), actor) })
	return good
}
