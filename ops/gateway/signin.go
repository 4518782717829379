package gateway

import (
	"context"
	"crypto/rand"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// SignIn trades a token for a secret that a browser may hold in its place. The secret is good on
// every node, but only for [Gate.AdmitSignIn], and until [Gate.SignOut] or [wire.SignInTime].
func (g *Gate) SignIn(ctx context.Context, token string) (secret string, err error) {
	secret = rand.Text()
	_, err = ask(ctx, g, wire.OpSignIn, wire.SignIn{Token: events.Hash([]byte(token)), Secret: events.Hash([]byte(secret))})
	return secret, err
}

// AdmitSignIn is [Gate.Admit] for a sign-in's secret. It asks the orchestrator each time, since this node may not have
// heard of a sign-out on another yet. It uses the cache only while there is no leader.
func (g *Gate) AdmitSignIn(ctx context.Context, secret string) (*Pass, error) {
	c := credential{identify: wire.OpIdentifySignIn, sha256: events.Hash([]byte(secret)), brokerToken: g.salt + secret}
	pass, err := g.check(ctx, c)
	if known := g.known(c.brokerToken); known != nil && wire.Is(err, wire.Unavailable) {
		return known, nil
	}
	return pass, err
}

// SignOut ends a sign-in on every node, with the streams that it has open.
func (g *Gate) SignOut(ctx context.Context, secret string) error {
	_, err := ask(ctx, g, wire.OpSignOut, events.Hash([]byte(secret)))
	return err
}
