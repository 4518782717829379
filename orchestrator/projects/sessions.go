package projects

import (
	"context"
	"fmt"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/core"
)

// NarrowSessions ends what runs in a worktree's sessions with more than its [exec] now grants.
func (svc *Service) NarrowSessions(ctx context.Context, v Visit) error {
	if v.Source.Remote() {
		return nil // Each remote command has a sandbox of its own.
	}
	now := wire.NarrowSessions{Project: v.Project, Dir: v.Root}
	if terms, open := v.Policy.ExecTerms(); open && v.TrustSeq > 0 {
		now.Exec = &terms.Grants
	}
	return svc.narrowSessions(ctx, v.Source, now)
}

func (svc *Service) narrowSessions(ctx context.Context, source wire.Source, now wire.NarrowSessions) error {
	svc.Core.Read(func(r core.Reader) {
		for _, x := range r.Running() {
			if x.Requested.Project == now.Project {
				now.Running = append(now.Running, x.ID)
			}
		}
	})
	if err := svc.Workers.NarrowSessions(ctx, source, now); err != nil {
		return fmt.Errorf("that is recorded, but background processes may still run with the former grants (%w): run `runclerk stop`", err)
	}
	return nil
}
