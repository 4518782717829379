package access

import (
	"context"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// maxSignIns is how many sign-ins one token may make within [wire.SignInTime]. Each stays in the log for good.
const maxSignIns = 200

// A signIn lends a token's rights to one browser. One that was ended is kept until it would have
// expired, to count against the limit.
type signIn struct {
	*events.SignedIn
	ended bool
}

// signIns holds the sign-ins of each token, oldest first.
type signIns struct {
	tokens  tokens
	byToken map[string][]*signIn
}

func (ins signIns) Apply(e events.Event) {
	switch data := e.Data.(type) {
	case *events.SignedIn:
		recent := slices.DeleteFunc(ins.byToken[e.Subject], func(old *signIn) bool { return !e.Time.Before(old.Expires) })
		ins.byToken[e.Subject] = append(recent, &signIn{SignedIn: data})
	case *events.SignedOut:
		if _, in := ins.find(data.SHA256); in != nil {
			in.ended = true
		}
	case *events.TokenCreated, *events.TokenRevoked: // A later token of the same name has none of them.
		delete(ins.byToken, e.Subject)
	}
}

func (ins signIns) find(sha256 string) (token string, found *signIn) {
	for token, recent := range ins.byToken {
		for _, in := range recent {
			if in.SHA256 == sha256 {
				return token, in
			}
		}
	}
	return "", nil
}

// identify returns the token behind the sign-in that has a hash, if both are good now.
// The identity expires with the first of the two.
func (ins signIns) identify(now time.Time, sha256 string) (wire.Identity, bool) {
	token, in := ins.find(sha256)
	if in == nil || in.ended || !now.Before(in.Expires) {
		return wire.Identity{}, false
	}
	id, good := ins.tokens.byName(now, token)
	if id.Expires.IsZero() || in.Expires.Before(id.Expires) {
		id.Expires = in.Expires
	}
	return id, good
}

// begin records a sign-in for the token of a name.
func (ins signIns) begin(s *schedule.State, now time.Time, token, sha256 string) error {
	if recent := ins.byToken[token]; len(recent) >= maxSignIns && now.Before(recent[0].Expires) {
		return wire.Errorf(wire.LimitExceeded, "%s has signed in %d times within %.0f hours, which is the limit: use a window that is signed in, or `runclerk console`",
			token, maxSignIns, wire.SignInTime.Hours())
	}
	return s.Record(now, token, token, &events.SignedIn{SHA256: sha256, Expires: now.Add(wire.SignInTime).UTC().Truncate(time.Second)})
}

// end ends the sign-in that has a hash. One that is unknown or over already is no error.
func (ins signIns) end(s *schedule.State, now time.Time, sha256 string) error {
	if id, good := ins.identify(now, sha256); good {
		return s.Record(now, id.Name, id.Name, &events.SignedOut{SHA256: sha256})
	}
	return nil
}

var errSignInOver = wire.Errorf(wire.Unauthorized, "your sign-in has ended: you signed out, its time was up, or its token has expired or been revoked")

// SignIn lends a token's rights to a browser. It is recorded even when the disk is too full for commands,
// so that a person can look at the console then.
func (svc *Service) SignIn(ctx context.Context, c Caller, in wire.SignIn) (wire.None, error) {
	id, err := svc.Identify(ctx, c, in.Token)
	if err != nil {
		return wire.None{}, err
	}
	return wire.None{}, svc.Core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error { return svc.signIns.begin(s, now, id.Name, in.Secret) })
}

// SignOut ends the sign-in that has a hash.
func (svc *Service) SignOut(_ context.Context, _ Caller, sha256 string) (wire.None, error) {
	err := svc.Core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error { return svc.signIns.end(s, now, sha256) })
	if err == nil {
		err = svc.Revoked()
	}
	return wire.None{}, err
}

// IdentifySignIn returns the token behind the sign-in that has a hash, if both are good now.
func (svc *Service) IdentifySignIn(_ context.Context, _ Caller, sha256 string) (wire.Identity, error) {
	var id wire.Identity
	var good bool
	svc.Core.Read(func(core.Reader) { id, good = svc.signIns.identify(time.Now(), sha256) })
	if !good {
		return wire.Identity{}, errSignInOver
	}
	return id, nil
}
