package orchestrator

import (
	"context"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

var errSignInOver = wire.Errorf(wire.Unauthorized, "your sign-in has ended: you signed out, its time was up, or its token has expired or been revoked")

// signIn is recorded even when the disk is too full for commands, so that a person can look at the console then.
func (o *Orchestrator) signIn(ctx context.Context, c caller, in wire.SignIn) (wire.None, error) {
	id, err := o.identify(ctx, c, in.Token)
	if err != nil {
		return wire.None{}, err
	}
	return wire.None{}, o.decide(store.Outcome, func(s *schedule.State, now time.Time) error { return s.SignIn(now, id.Name, in.Secret) })
}

func (o *Orchestrator) signOut(_ context.Context, _ caller, sha256 string) (wire.None, error) {
	err := o.decide(store.Outcome, func(s *schedule.State, now time.Time) error {
		s.SignOut(now, sha256)
		return nil
	})
	if err == nil {
		err = o.conn.Publish(wire.RevokedSubject, nil)
	}
	return wire.None{}, err
}

func (o *Orchestrator) identifySignIn(_ context.Context, _ caller, sha256 string) (wire.Identity, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	id, good := o.state.IdentifySignIn(time.Now(), sha256)
	if !good {
		return wire.Identity{}, errSignInOver
	}
	return id, nil
}
