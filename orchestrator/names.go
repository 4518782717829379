package orchestrator

import (
	"context"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/blobs"
)

// namedBlobs is blobsOf for a name that may come from a working tree. It keeps two repositories that
// happen to have one name from sharing a project. The token comes first, since the refusal names the owner.
func (o *Orchestrator) namedBlobs(c access.Caller, project string, naming *wire.Naming) (*blobs.Project, error) {
	found, err := o.blobsOf(c, project)
	if err != nil {
		return nil, err
	}
	state := o.core.Lock()
	defer o.core.Unlock()
	return found, state.CheckName(project, naming)
}

func (o *Orchestrator) takeName(_ context.Context, c access.Caller, source wire.Source) (wire.None, error) {
	if source.Naming == nil {
		return wire.None{}, wire.Errorf(wire.InvalidRequest, "a name can be taken only from a checkout of the repository")
	}
	if _, err := o.blobsOf(c, source.Project); err != nil {
		return wire.None{}, err
	}
	return wire.None{}, o.core.Decide(store.Command, func(s *schedule.State, now time.Time) error {
		return s.GiveName(now, c.Actor, source.Project, source.Naming.Origin)
	})
}
