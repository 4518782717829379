package review

import (
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

// Config compares a project's config with the last trusted one, or with nothing if last is nil. before holds the
// content of the trusted files. A file that is not in before, or that the last review left out, is shown whole.
func Config(last *events.Trusted, before, now []wire.ConfigFile) Comparison {
	blobs := tree.Memory{}
	c := Comparison{Blobs: blobs, Unread: map[string]Unread{}}
	entry := func(f wire.ConfigFile) tree.Entry { return keep(blobs, f.File, f.Content) }
	if last == nil {
		last = new(events.Trusted)
	}
	old := map[string]wire.ConfigFile{}
	for _, f := range last.Files {
		old[f.Path] = wire.ConfigFile{File: f}
	}
	for _, f := range before {
		old[f.Path] = f
	}
	for _, f := range now {
		if f.Role == events.RoleData {
			continue
		}
		was, known := old[f.Path]
		delete(old, f.Path)
		change := tree.Change{Dir: ".", To: entry(f)}
		unchanged, unread := was.File == f.File, slices.Contains(last.Omitted, f.Path)
		switch {
		case unchanged && unread:
			c.Unread[f.Path] = Unchanged
		case unread:
			c.Unread[f.Path] = Edited
		case unchanged:
			continue
		case known && was.Role != events.RoleData:
			change.From = entry(was)
		}
		c.Changes = append(c.Changes, change)
	}
	for _, f := range last.Files {
		if was, removed := old[f.Path]; removed && f.Role != events.RoleData {
			c.Changes = append(c.Changes, tree.Change{Dir: ".", From: entry(was)})
		}
	}
	return c
}

// keep puts a file's content among some blobs, and returns its entry, which is named by its whole path.
func keep(blobs tree.Memory, f events.File, content []byte) tree.Entry {
	e := blobs.Add(tree.KindOf(f), content)
	e.Name = f.Path
	return e
}
