// Package access says who a caller is, which operations it may use and how many requests it may make.
// It owns the tokens and the console's sign-ins.
//
// It never sees a token or a sign-in's secret, only their hashes, and it knows nothing of a project but its name.
package access

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/core"
)

// Config describes the service.
type Config struct {
	Core *core.Core
	// Fault, if set, is why the log cannot be used, so that no token is known.
	Fault *wire.Error
	// Owner is the actor that the local principal stands for.
	Owner             string
	RequestsPerSecond int // for each token
	// Revoked tells the nodes to check their connections again, after a token or a sign-in has ended.
	Revoked func() error
}

// A Service knows the tokens and the sign-ins, and counts each token's requests.
type Service struct {
	Config
	// The decision lock guards these.
	tokens     tokens
	signIns    signIns
	allowances map[string]*Allowance // by principal
}

// New returns a service that knows the tokens in the core's log.
func New(config Config) *Service {
	svc := &Service{Config: config, tokens: tokens{}, allowances: map[string]*Allowance{}}
	svc.signIns = signIns{tokens: svc.tokens, byToken: map[string][]*signIn{}}
	svc.Core.Attach(svc.tokens)
	svc.Core.Attach(svc.signIns)
	return svc
}

// errUnknownToken says no more than that, so that it tells nothing of which tokens exist.
var errUnknownToken = wire.Errorf(wire.Unauthorized, "the token is unknown, expired or revoked: ask the server's admin for a new one")

// errNoTokens answers every token while the log, which holds them, cannot be relied on.
func (svc *Service) errNoTokens() error {
	return wire.Errorf(svc.Fault.Code, "the server cannot use its log, which is damaged or too new for it: `runclerk status` on that machine says why")
}

// An Allowance is how much an actor may ask of a team server.
type Allowance struct {
	rate *rate.Limiter
	open atomic.Int64 // only Leave changes it without the decision lock
}

// maxOpenRequests is far above what the agents of one person keep waiting.
const maxOpenRequests = 1024

// Enter identifies a principal and counts its request, which must be passed to [Service.Leave].
// Call it within [core.Core.Receive].
func (svc *Service) Enter(principal string, now time.Time) (Caller, *Allowance, error) {
	switch principal {
	case wire.Local:
		return Caller{Principal: principal, Actor: svc.Owner, Role: events.Admin}, nil, nil
	case wire.Node:
		return Caller{Principal: principal, Actor: principal}, nil, nil
	}
	if svc.Fault != nil { // The caller was identified in an earlier term.
		return Caller{}, nil, svc.errNoTokens()
	}
	id, good := svc.tokens.byName(now, principal)
	if !good {
		return Caller{}, nil, errUnknownToken
	}
	c := Caller{Principal: principal, Actor: id.Name, Role: id.Role, Projects: id.Projects}
	if c.Role == events.Worker {
		return c, nil, nil // It asks as much as the work that it was given makes it.
	}
	a := svc.allowances[principal]
	if a == nil {
		a = &Allowance{rate: rate.NewLimiter(rate.Limit(svc.RequestsPerSecond), 2*svc.RequestsPerSecond)}
		svc.allowances[principal] = a
	}
	switch {
	case a.open.Load() >= maxOpenRequests:
		return c, nil, wire.Errorf(wire.LimitExceeded, "%s has %d requests open at once, which is the limit: wait for some to end", c.Actor, maxOpenRequests)
	case !a.rate.AllowN(now, 1):
		return c, nil, wire.Errorf(wire.RateLimited, "%s is over the limit of %d requests a second: slow down", c.Actor, svc.RequestsPerSecond)
	}
	a.open.Add(1)
	return c, a, nil
}

// Leave ends a request that [Service.Enter] counted.
func (svc *Service) Leave(a *Allowance) {
	if a != nil {
		a.open.Add(-1)
	}
}
