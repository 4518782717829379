package access

import (
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// A Caller is whoever sent a request, as the authenticated connection shows: never the payload.
type Caller struct {
	Principal string // the name of its connection
	Actor     string // its name in the log
	Role      events.Access
	Projects  []string // the only ones it may see; nil for all
	ReplyTo   string   // the subject on which it waits, if it asked over NATS
}

// Local reports whether the caller owns the data directory, and is on its machine.
func (c Caller) Local() bool { return c.Principal == wire.Local }

// Sees reports whether the caller may see a project.
func (c Caller) Sees(project string) bool {
	return c.Projects == nil || slices.Contains(c.Projects, project)
}

// An Audience is who may use an operation. Whoever owns the data directory may use all.
type Audience struct {
	name   string
	admits func(Caller) bool
}

func roles(name string, roles ...events.Access) Audience {
	return Audience{name, func(c Caller) bool { return slices.Contains(roles, c.Role) }}
}

// The audiences. The orchestrator's table of operations gives each operation one.
var (
	Everyone  = roles("any token", events.Agent, events.Reviewer, events.Admin, events.Worker)
	Agents    = roles("an agent, reviewer or admin token", events.Agent, events.Reviewer, events.Admin)
	Reviewers = roles("a reviewer or admin token", events.Reviewer, events.Admin)
	Admins    = roles("an admin token", events.Admin)
	Workers   = roles("a worker token", events.Worker)
	Auditors  = Audience{"an admin token, or a reviewer token for every project", func(c Caller) bool { return Reviewers.Admits(c) && c.Projects == nil }}
	Owner     = Audience{"the owner of the server's data directory, on that machine", Caller.Local}
	Nodes     = Audience{"runclerk itself", func(c Caller) bool { return c.Principal == wire.Node }}
)

// Admits reports whether a caller belongs to the audience.
func (a Audience) Admits(c Caller) bool { return a.admits(c) }

// Check returns the refusal for a caller who may not do something, or nil.
func (a Audience) Check(c Caller, doing string) error {
	if c.Local() || a.Admits(c) {
		return nil
	}
	return wire.Errorf(wire.Forbidden, "%s needs %s, and %s has the role %s", doing, a.name, c.Actor, c.Role)
}
