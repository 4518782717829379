package orchestrator

import (
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// A caller is whoever sent a request, as the authenticated connection shows: never the payload.
type caller struct {
	principal string
	actor     string
	role      events.Access
	projects  []string // the only ones it may see; nil for all
	replyTo   string   // the subject on which it waits, if it asked over NATS
}

func (c caller) local() bool { return c.principal == wire.Local }

func (c caller) sees(project string) bool {
	return c.projects == nil || slices.Contains(c.projects, project)
}

// An audience is who may use an operation. Whoever owns the data directory may use all.
type audience struct {
	name   string
	admits func(caller) bool
}

func roles(name string, roles ...events.Access) audience {
	return audience{name, func(c caller) bool { return slices.Contains(roles, c.role) }}
}

var (
	everyone  = roles("any token", events.Agent, events.Reviewer, events.Admin, events.Worker)
	agents    = roles("an agent, reviewer or admin token", events.Agent, events.Reviewer, events.Admin)
	reviewers = roles("a reviewer or admin token", events.Reviewer, events.Admin)
	admins    = roles("an admin token", events.Admin)
	workers   = roles("a worker token", events.Worker)
	auditors  = audience{"an admin token, or a reviewer token for every project", func(c caller) bool { return reviewers.admits(c) && c.projects == nil }}
	owner     = audience{"the owner of the server's data directory, on that machine", caller.local}
	nodes     = audience{"runclerk itself", func(c caller) bool { return c.principal == wire.Node }}
)

func (a audience) check(c caller, doing string) error {
	if c.local() || a.admits(c) {
		return nil
	}
	return wire.Errorf(wire.Forbidden, "%s needs %s, and %s has the role %s", doing, a.name, c.actor, c.role)
}

// errUnknownToken says no more than that, so that it tells nothing of which tokens exist.
var errUnknownToken = wire.Errorf(wire.Unauthorized, "the token is unknown, expired or revoked: ask the server's admin for a new one")

// An allowance is how much an actor may ask of a team server.
type allowance struct {
	rate *rate.Limiter
	open int
}

// maxOpenRequests is far above what the agents of one person keep waiting.
const maxOpenRequests = 1024

// enter identifies a principal and counts its request, which must be passed to leave.
// The caller holds the lock.
func (o *Orchestrator) enter(principal string, now time.Time) (caller, *allowance, error) {
	switch principal {
	case wire.Local:
		return caller{principal: principal, actor: o.Owner, role: events.Admin}, nil, nil
	case wire.Node:
		return caller{principal: principal, actor: principal}, nil, nil
	}
	id, good := o.state.Token(now, principal)
	if !good {
		return caller{}, nil, errUnknownToken
	}
	c := caller{principal: principal, actor: id.Name, role: id.Role, projects: id.Projects}
	if c.role == events.Worker {
		return c, nil, nil // It asks as much as the work that it was given makes it.
	}
	a := o.allowances[principal]
	if a == nil {
		a = &allowance{rate: rate.NewLimiter(rate.Limit(o.RequestsPerSecond), 2*o.RequestsPerSecond)}
		o.allowances[principal] = a
	}
	switch {
	case a.open >= maxOpenRequests:
		return c, nil, wire.Errorf(wire.LimitExceeded, "%s has %d requests open at once, which is the limit: wait for some to end", c.actor, maxOpenRequests)
	case !a.rate.AllowN(now, 1):
		return c, nil, wire.Errorf(wire.RateLimited, "%s is over the limit of %d requests a second: slow down", c.actor, o.RequestsPerSecond)
	}
	a.open++
	return c, a, nil
}

func (o *Orchestrator) leave(a *allowance) {
	if a != nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		a.open--
	}
}
