package orchestrator

import (
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/blobs"
)

// namedBlobs is blobsOf for a name that may come from a working tree. It keeps two repositories that
// happen to have one name from sharing a project. The token comes first, since the refusal names the owner.
func (o *Orchestrator) namedBlobs(c caller, project string, naming *wire.Naming) (*blobs.Project, error) {
	found, err := o.blobsOf(c, project)
	if err != nil {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return found, o.state.CheckName(project, naming)
}
