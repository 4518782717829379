package snapshots

import (
	"context"

	"github.com/runclerk/runclerk/events/wire"
)

// Erase deletes some of a project's snapshots, but for the files that another snapshot has too.
func (svc *Service) Erase(ctx context.Context, project string, snapshots []string) error {
	var roots []wire.Digest
	for _, snapshot := range snapshots {
		if root, err := wire.ParseDigest(snapshot); err == nil { // Nothing is stored under any other name.
			roots = append(roots, root)
		}
	}
	if len(roots) == 0 {
		return nil
	}
	return svc.Store.Blobs.Project(project).Erase(ctx, roots, svc.pins(ctx, keepPushed))
}
