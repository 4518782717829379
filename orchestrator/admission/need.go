package admission

import (
	"cmp"
	"context"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// Need starts an install for a remote execution. Which worker would lack which tool is not known
// when that is admitted.
func (svc *Service) Need(ctx context.Context, c access.Caller, need wire.Need) (none wire.None, err error) {
	instance := wire.Instance(c.Principal, need.Instance)
	x, err := svc.Core.Await(ctx, need.For, 0, nil)
	if err != nil || x.Status != events.Running || x.Started.Instance != instance || !events.ValidID(need.ID) {
		return none, cmp.Or(err, error(wire.Errorf(wire.Conflict, "execution %.26q is not running on this worker", need.For)))
	}
	_, err = svc.once("id "+need.ID, func() (string, error) {
		if known, err := svc.Store.History.Get(ctx, need.ID); err != nil || known.Status != "" {
			return "", err
		}
		inputs, err := svc.Store.Private.Inputs(ctx, x.Requested.Inputs)
		if err != nil {
			return "", err
		}
		v, err := svc.Projects.Open(ctx, access.Caller{Actor: x.Actor}, inputs.Source, false)
		if err != nil {
			return "", err
		}
		install := missingPlan(v, need.Tool)
		install.request.For = x.ID
		if install.terms.Approval != "" || v.TrustSeq == 0 {
			return "", wire.Errorf(wire.Untrusted, "installing %.100s needs a person: run `runclerk install %[1]s`", need.Tool)
		}
		if !v.Policy.MayInstall() {
			return "", svc.Projects.NeedsReview(v, "the install", "installs obey mise's config")
		}
		install.terms.Grants.Env = nil // The caller is not here to be asked for them.
		if _, err := svc.complete(ctx, v, command{Submission: wire.Submission{Client: x.Requested.Client}}, install); err != nil {
			return "", err
		}
		return "", svc.Core.Decide(store.Command, func(s *schedule.State, now time.Time) error {
			return s.StartInstall(now, instance, need.ID, install.request, svc.Store.Output.Last())
		})
	})
	return none, err
}
