package orchestrator

import (
	"context"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// silentTime is how long a worker may leave a ping unanswered before it counts as gone.
const silentTime = 3 * time.Second

// ping reports whether a worker answers in time.
func (o *Orchestrator) ping(ctx context.Context, session string, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := rpc.Call(ctx, o.worker(session), wire.OpPing, wire.None{})
	return err == nil && ctx.Err() == nil // An answer that waited out a pause of this process is stale.
}

// sendPings pings the workers that queued work waits to hear from. The caller holds the lock.
func (o *Orchestrator) sendPings() {
	for _, session := range o.state.TakePings() {
		panics.Go("pinging a worker", func() {
			overdue := time.AfterFunc(schedule.PingPatience, func() {
				panics.Log("passing over a worker", func() { o.note(func(s *schedule.State, _ time.Time) { s.Slow(session) }) })
			})
			answered := o.ping(context.Background(), session, silentTime)
			overdue.Stop()
			o.note(func(s *schedule.State, now time.Time) {
				if answered {
					s.Answered(now, session)
				} else {
					s.Gone(session)
				}
			})
		})
	}
}

// note tells the schedule something about a worker, and starts whatever that allows.
func (o *Orchestrator) note(tell func(*schedule.State, time.Time)) {
	_, _ = o.propose(o.Store.Room(store.Command) == nil, func(s *schedule.State, now time.Time) error { // Nobody waits for these starts.
		tell(s, now)
		return nil
	})
}

// pingAhead returns the session of the worker that would take a request, if that answers a ping
// at once. The request and its start then cost one fsync, and not two.
func (o *Orchestrator) pingAhead(ctx context.Context, req *events.Requested) string {
	o.mu.Lock()
	session := o.state.Candidate(time.Now(), req)
	o.mu.Unlock()
	if session == "" || !o.ping(ctx, session, schedule.PingPatience) {
		return ""
	}
	return session
}

// workerProblems reports a lack of workers, workers that can take no work, and queued work that none can take.
func (o *Orchestrator) workerProblems(projects []string) (problems []wire.Problem) {
	o.mu.Lock()
	defer o.mu.Unlock()
	errs := o.state.Troubled(time.Now(), projects)
	if time.Since(o.startedAt) > reconnectTime {
		errs = append(errs, o.state.Unserved(time.Now(), projects)...)
		errs = append(errs, o.state.Stranded(time.Now(), projects)...)
	}
	for _, err := range errs {
		problems = append(problems, wire.Warning(wire.PartWorkers, err))
	}
	return problems
}
