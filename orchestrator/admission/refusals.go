package admission

import (
	"sync"

	"golang.org/x/time/rate"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/projects"
	"github.com/runclerk/runclerk/orchestrator/spending"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// An actor's refusals are recorded at this rate, so that nobody can fill the log with them.
const (
	refusalsPerSecond = 1
	refusalBurst      = 100
)

type refusalLimiter struct {
	mu     sync.Mutex
	actors map[string]*refusalCount
}

type refusalCount struct {
	limiter *rate.Limiter
	skipped int
}

// allow reports whether to record a refusal, and how many were left out before it.
func (r *refusalLimiter) allow(actor string, affordable func() bool) (skipped int, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := r.actors[actor]
	if count == nil {
		count = &refusalCount{limiter: rate.NewLimiter(refusalsPerSecond, refusalBurst)}
		r.actors[actor] = count
	}
	if !count.limiter.Allow() || !affordable() {
		count.skipped++
		return 0, false
	}
	skipped, count.skipped = count.skipped, 0
	return skipped, true
}

// refuse records why a command was not admitted, unless that was no decision at all.
func (svc *Service) refuse(c access.Caller, v projects.Visit, cmd command, cause error) {
	failure := wire.AsError(cause)
	if failure.Code == wire.EnvNeeded || failure.Code == wire.RerunDiffers {
		return
	}
	svc.Observer.Refused(failure.Code)
	switch failure.Code {
	case wire.NoWorker, wire.Unavailable, wire.StoreFull, wire.StoreDamaged, wire.Internal:
		return
	}
	skipped, ok := svc.refusals.allow(c.Actor, func() bool { return svc.Spending.Spend(c.Actor, store.Cost{Log: spending.NoticeBytes}) == nil })
	if !ok {
		return
	}
	refused := &events.Refused{
		Command: cmd.name, Task: display.Clip(cmd.task, 200), Client: cmd.Client,
		Code: string(failure.Code), Reason: display.Clip(failure.Message, 1000), Skipped: skipped,
	}
	var project string
	switch {
	case v.ProjectConfig == nil: // No project was found.
	case v.Source.Remote():
		project, refused.Snapshot = v.Project, v.Source.Snapshot
	default:
		project, refused.Dir = v.Project, v.Root
	}
	core.LogFailure("recording a refusal", svc.Core.Record(store.Command, c.Actor, project, refused))
}
