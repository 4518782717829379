package leases

import (
	"context"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/core"
)

// ownFolders is the source of a question for the worker that has this machine's own folders.
var ownFolders = wire.Source{Dir: "/"}

// LiveSessions asks which sessions have a sandbox. A server that runs nothing itself has none.
func (svc *Service) LiveSessions(ctx context.Context) ([]wire.LiveSession, error) {
	var hasWorker bool
	svc.Core.Read(func(r core.Reader) { hasWorker = len(r.Inspectors(time.Now(), ownFolders)) > 0 })
	if !hasWorker {
		return nil, nil
	}
	return ask(ctx, svc, wire.OpLiveSessions, ownFolders, wire.None{})
}

// EndLiveSession ends the sandboxes of a session, in every worktree.
func (svc *Service) EndLiveSession(ctx context.Context, name string) error {
	_, err := ask(ctx, svc, wire.OpEndLiveSession, ownFolders, wire.EndSession{ID: name})
	return err
}
