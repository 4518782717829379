package schedule

import (
	"slices"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// maxSignIns is how many sign-ins one token may make within [wire.SignInTime]. Each stays in the log for good.
const maxSignIns = 200

// A signIn lends a token's rights to one browser. One that was ended is kept until it would have
// expired, to count against the limit.
type signIn struct {
	*events.SignedIn
	ended bool
}

func (s *State) applySignIn(e events.Event) {
	switch data := e.Data.(type) {
	case *events.SignedIn:
		recent := slices.DeleteFunc(s.signIns[e.Subject], func(old *signIn) bool { return !e.Time.Before(old.Expires) })
		s.signIns[e.Subject] = append(recent, &signIn{SignedIn: data})
	case *events.SignedOut:
		if _, in := s.findSignIn(data.SHA256); in != nil {
			in.ended = true
		}
	case *events.TokenCreated, *events.TokenRevoked: // A later token of the same name has none of them.
		delete(s.signIns, e.Subject)
	}
}

func (s *State) findSignIn(sha256 string) (token string, found *signIn) {
	for token, signIns := range s.signIns {
		for _, in := range signIns {
			if in.SHA256 == sha256 {
				return token, in
			}
		}
	}
	return "", nil
}

// IdentifySignIn returns the token behind the sign-in that has a hash, if both are good now.
// The identity expires with the first of the two.
func (s *State) IdentifySignIn(now time.Time, sha256 string) (wire.Identity, bool) {
	token, in := s.findSignIn(sha256)
	if in == nil || in.ended || !now.Before(in.Expires) {
		return wire.Identity{}, false
	}
	id, good := s.Token(now, token)
	if id.Expires.IsZero() || in.Expires.Before(id.Expires) {
		id.Expires = in.Expires
	}
	return id, good
}

// SignIn records a sign-in for the token of a name.
func (s *State) SignIn(now time.Time, token, sha256 string) error {
	if recent := s.signIns[token]; len(recent) >= maxSignIns && now.Before(recent[0].Expires) {
		return wire.Errorf(wire.LimitExceeded, "%s has signed in %d times within %.0f hours, which is the limit: use a window that is signed in, or `runclerk console`",
			token, maxSignIns, wire.SignInTime.Hours())
	}
	return s.Record(now, token, token, &events.SignedIn{SHA256: sha256, Expires: now.Add(wire.SignInTime).UTC().Truncate(time.Second)})
}

// SignOut ends the sign-in that has a hash. One that is unknown or over already is no error.
func (s *State) SignOut(now time.Time, sha256 string) {
	if id, good := s.IdentifySignIn(now, sha256); good {
		s.record(now, id.Name, id.Name, &events.SignedOut{SHA256: sha256})
	}
}
