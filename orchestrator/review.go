package orchestrator

import (
	"cmp"
	"context"
	"fmt"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/snapshot"
	"github.com/runclerk/runclerk/events/wire"
)

// The most that a list of changes shows.
const (
	changeFiles     = 2000
	changeDiffBytes = 1 << 20
)

// changes compares an execution's snapshot with the last that a reviewer trusted. It would be no use
// to compare with a pushed one, which any agent can replace.
func (o *Orchestrator) changes(ctx context.Context, c caller, look wire.Look) (files []wire.ReviewedFile, err error) {
	x, err := o.find(ctx, c, look.ID)
	if err != nil || x.Requested.Snapshot == "" {
		return nil, err
	}
	var from wire.Digest
	if trusts := o.trusts(x.Requested.Project); len(trusts) > 0 {
		from, _ = wire.ParseDigest(trusts[len(trusts)-1].Snapshot) // With none, every file is new.
	}
	to, err := wire.ParseDigest(x.Requested.Snapshot)
	if err != nil {
		return nil, err
	}
	project := o.Store.Blobs.Project(x.Requested.Project)
	changes, err := snapshot.Diff(ctx, project, from, to)
	room := int64(changeDiffBytes)
	for _, change := range changes[:min(len(changes), changeFiles)] {
		f := wire.ReviewedFile{Change: "edited", Diff: "(too large to show)\n", File: events.File{
			Path: change.Path(), Executable: change.To.Kind == snapshot.Executable, Symlink: change.To.Kind == snapshot.Symlink,
		}}
		if change.From.Kind == 0 {
			f.Change = "added"
		} else if change.To.Kind == 0 {
			f.Change = "removed"
		}
		if change.From.Size+change.To.Size <= room {
			before, beforeErr := snapshot.Content(ctx, project, change.From)
			after, afterErr := snapshot.Content(ctx, project, change.To)
			f.Diff, err = diff(f.Path, before, after), cmp.Or(err, beforeErr, afterErr)
			room -= int64(len(f.Diff))
		}
		files = append(files, f)
	}
	if len(changes) > changeFiles {
		files = append(files, wire.ReviewedFile{File: events.File{Path: fmt.Sprintf("… and %d more files", len(changes)-changeFiles)}, Change: "not shown"})
	}
	return files, err
}
