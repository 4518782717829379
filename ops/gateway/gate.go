package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// A Gate finds out whom each token belongs to, by asking the orchestrator. It caches the answer until the token expires
// or is revoked, so that a node can serve known callers while its cluster elects a leader.
type Gate struct {
	node    rpc.Peer
	connect func(principal, token string) (*nats.Conn, error)
	// salt makes a sign-in's secret into a token for the broker that only this process knows.
	salt string

	mu     sync.Mutex
	passes map[string]*Pass // by the hash of the broker's token
}

// A credential is a token, or the secret of a sign-in to the console.
type credential struct {
	identify    wire.Op[string, wire.Identity] // asks whom it belongs to
	sha256      string
	brokerToken string // what its connections show to the broker
}

// A Pass is a credential that has been verified.
type Pass struct {
	wire.Identity
	// Client has the token's own rights, and no others.
	Client *client.Client
	// Life ends when the credential is revoked or expires.
	Life context.Context
	end  context.CancelFunc

	credential credential
}

// NewGate returns a gate. node is a connection of the principal [wire.Node], and connect makes one
// for a token.
func NewGate(node *nats.Conn, connect func(principal, token string) (*nats.Conn, error)) *Gate {
	return &Gate{node: rpc.Peer{Conn: node, Prefix: wire.API(wire.Node)}, connect: connect, salt: rand.Text(), passes: map[string]*Pass{}}
}

const askTimeout = 2 * time.Second

func ask[Req, Resp any](ctx context.Context, g *Gate, op wire.Op[Req, Resp], req Req) (Resp, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	resp, err := rpc.Call(ctx, g.node, op, req)
	if _, answered := errors.AsType[*wire.Error](err); err != nil && !answered {
		err = errNoLeader
	}
	return resp, err
}

// Ready fails if a command sent through this node would not be accepted, and otherwise returns the
// lesser problems.
func (g *Gate) Ready(ctx context.Context) (wire.Health, error) {
	return ask(ctx, g, wire.OpReady, wire.None{})
}

var errNoLeader = wire.Errorf(wire.Unavailable, "this node has no leader: the server is starting, or its cluster has lost its quorum")

// Admit returns a token's pass, or an Unauthorized or Unavailable error.
func (g *Gate) Admit(ctx context.Context, token string) (*Pass, error) {
	if pass := g.known(token); pass != nil {
		return pass, nil
	}
	return g.check(ctx, credential{identify: wire.OpIdentify, sha256: events.Hash([]byte(token)), brokerToken: token})
}

// known returns the pass that connects to the broker with a token, if that is still good.
func (g *Gate) known(brokerToken string) *Pass {
	g.mu.Lock()
	defer g.mu.Unlock()
	if pass := g.passes[events.Hash([]byte(brokerToken))]; pass != nil && pass.Life.Err() == nil {
		return pass
	}
	return nil
}

// check asks the orchestrator whom a credential belongs to, and returns its pass.
func (g *Gate) check(ctx context.Context, c credential) (*Pass, error) {
	id, err := ask(ctx, g, c.identify, c.sha256)
	if err != nil {
		return nil, err
	}
	key := events.Hash([]byte(c.brokerToken))
	g.mu.Lock()
	defer g.mu.Unlock()
	if pass := g.passes[key]; pass != nil && pass.Life.Err() == nil {
		return pass, nil
	}
	pass := &Pass{Identity: id, credential: c}
	pass.Life, pass.end = context.WithCancel(context.Background())
	if !id.Expires.IsZero() {
		expiry := time.AfterFunc(time.Until(id.Expires), pass.end)
		context.AfterFunc(pass.Life, func() { expiry.Stop() })
	}
	pass.Client = client.NewTeam(dialer{g, pass}, func(string) (string, bool) { return "", false }, nil)
	context.AfterFunc(pass.Life, pass.Client.Close)
	g.passes[key] = pass
	return pass, nil
}

type dialer struct {
	gate *Gate
	pass *Pass
}

func (d dialer) Dial(context.Context) (peer rpc.Peer, err error) {
	if d.pass.Life.Err() != nil {
		return peer, wire.Errorf(wire.Unauthorized, "the token has expired or been revoked")
	}
	peer.Prefix = wire.API(d.pass.Name)
	peer.Conn, err = d.gate.connect(d.pass.Name, d.pass.credential.brokerToken)
	return peer, err
}

// Principal is how the broker authenticates a connection. Each has come through [Gate.Admit] first.
func (g *Gate) Principal(token string) (string, bool) {
	if pass := g.known(token); pass != nil {
		return pass.Name, true
	}
	return "", false
}

// recheckInterval bounds how long a node that missed a revocation keeps the token's connections open. The orchestrator
// refuses all their requests meanwhile.
const recheckInterval = 10 * time.Second

// Run ends the passes of revoked tokens and ended sign-ins, until ctx ends.
func (g *Gate) Run(ctx context.Context) error {
	revoked := make(chan *nats.Msg, 1)
	if _, err := g.node.Conn.ChanSubscribe(wire.RevokedSubject, revoked); err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-revoked:
		case <-time.After(recheckInterval):
		}
		g.runOnce(ctx)
	}
}

func (g *Gate) runOnce(ctx context.Context) {
	g.mu.Lock()
	passes := maps.Clone(g.passes)
	g.mu.Unlock()
	for hash, pass := range passes {
		_, err := ask(ctx, g, pass.credential.identify, pass.credential.sha256)
		if wire.Is(err, wire.Unauthorized) {
			pass.end()
			g.mu.Lock()
			delete(g.passes, hash)
			g.mu.Unlock()
		} else if err != nil {
			return
		}
	}
}
