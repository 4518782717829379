package leases

import (
	"context"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/schedule"
)

// silentTime is how long a worker may leave a ping unanswered before it counts as gone.
const silentTime = 3 * time.Second

// ping reports whether a worker answers in time.
func (svc *Service) ping(ctx context.Context, instance string, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := rpc.Call(ctx, svc.worker(instance), wire.OpPing, wire.None{})
	return err == nil && ctx.Err() == nil // An answer that waited out a pause of this process is stale.
}

// Ping asks a worker whether it is there, and tells the schedule how that went. It does not wait.
func (svc *Service) Ping(instance string) {
	panics.Go("pinging a worker", func() {
		overdue := time.AfterFunc(schedule.PingPatience, func() {
			panics.Log("passing over a worker", func() { svc.Core.Note(func(s *schedule.State, _ time.Time) { s.Slow(instance) }) })
		})
		answered := svc.ping(context.Background(), instance, silentTime)
		overdue.Stop()
		svc.Core.Note(func(s *schedule.State, now time.Time) {
			if answered {
				s.Answered(now, instance)
			} else {
				s.Gone(instance)
			}
		})
	})
}

// PingAhead returns the instance of the worker that would take a request, if that answers a ping
// at once. The request and its start then cost one fsync, and not two.
func (svc *Service) PingAhead(ctx context.Context, req *events.Requested) string {
	var instance string
	svc.Core.Read(func(r core.Reader) { instance = r.Candidate(time.Now(), req) })
	if instance == "" || !svc.ping(ctx, instance, schedule.PingPatience) {
		return ""
	}
	return instance
}

// Problems reports a lack of workers, workers that can take no work, and queued work that none can take.
func (svc *Service) Problems(projects []string) (problems []wire.Problem) {
	var errs []error
	svc.Core.Read(func(r core.Reader) {
		errs = r.Troubled(time.Now(), projects)
		if !svc.Core.AwaitsWorkers() {
			errs = append(errs, r.Unserved(time.Now(), projects)...)
			errs = append(errs, r.Stranded(time.Now(), projects)...)
		}
	})
	for _, err := range errs {
		problems = append(problems, wire.Warning(wire.PartWorkers, err))
	}
	return problems
}
