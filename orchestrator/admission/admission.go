// Package admission turns a command into a requested execution, or into a recorded refusal. Each kind of
// execution is a command with a plan, in commands.go; submit.go has the steps that all kinds share.
//
// It admits a command once however often it is sent, and nothing in a project that is not trusted. What may
// run is for package policy to say, and when it runs for package schedule.
package admission

import (
	"context"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/projects"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// Projects says how a project's config stands.
type Projects interface {
	Open(ctx context.Context, c access.Caller, source wire.Source, git bool) (projects.Visit, error)
	// Untrusted returns the refusal for config that a person has yet to trust.
	Untrusted(projects.Visit) error
	// NeedsReview returns the refusal for one thing that must wait for a review, where others need not.
	NeedsReview(v projects.Visit, what, why string) error
	// NarrowSessions ends what runs in a worktree's sessions with more than its [exec] now grants.
	NarrowSessions(context.Context, projects.Visit) error
}

// Names gives a project's name to its repository, as part of a decision.
type Names interface {
	ClaimName(s *schedule.State, now time.Time, actor string, source wire.Source) error
}

// Workers answer what only the project's files and its runners can.
type Workers interface {
	CheckArguments(context.Context, wire.CheckArguments) (wire.None, error)
	Prepare(context.Context, wire.Prepare) (wire.Prepared, error)
	Resolve(context.Context, wire.Resolve) (wire.Tool, error)
	FindSecrets(context.Context, wire.Source, wire.FindSecrets) ([]wire.Place, error)
	// PingAhead returns the instance of a worker that would take the request and has just answered, or "".
	PingAhead(context.Context, *events.Requested) string
}

// Queries finds the executions that a caller may see.
type Queries interface {
	Find(ctx context.Context, c access.Caller, ref string) (core.Progress, error)
	Look(context.Context, access.Caller, wire.Look) (wire.View, error)
	LookAtNew(context.Context, access.Caller, wire.Look) (wire.View, error)
}

// Spending limits what each actor adds to the log.
type Spending interface {
	Spend(actor string, cost store.Cost) error
}

// An Observer is told of each refusal. It must be quick.
type Observer interface{ Refused(wire.Code) }

// Config describes the service.
type Config struct {
	Core     *core.Core
	Store    *store.Store
	Projects Projects
	Names    Names
	Workers  Workers
	Queries  Queries
	Spending Spending
	Observer Observer
	// ApprovalTimeout is how long a request has to be approved and started.
	ApprovalTimeout time.Duration
}

// A Service knows which commands are being admitted, and how many refusals each actor has had.
type Service struct {
	Config
	admitting singleflight.Group
	refusals  refusalLimiter
}

// New returns a service that admits commands through a core.
func New(config Config) *Service {
	return &Service{Config: config, refusals: refusalLimiter{actors: map[string]*refusalCount{}}}
}
