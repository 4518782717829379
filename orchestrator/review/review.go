// Package review works out what a person is shown of the files that differ between two trees, and what is left out. It
// serves both the approval of an execution and the trust of config. It must decide nothing and keep no state.
//
// The same comparison always gives the same result. So the orchestrator need not remember a review:
// when the person says yes, it makes the review again to learn what they were shown.
package review

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

const (
	// pageBytes and pageFiles bound a review, and each page of what it leaves out.
	pageBytes = 256 << 10
	pageFiles = 2000
	// readBytes bounds what one review reads in order to find small edits in large files.
	readBytes = 32 << 20
	// namedOmissions and namedBacklog bound the files that a review lists without their content.
	namedOmissions = 200
	namedBacklog   = 10
)

// A Comparison holds the files that differ from what a person has been shown.
type Comparison struct {
	Blobs   tree.Source
	Changes []tree.Change
	// Unread holds the paths that the last review left out. One that has not been edited since is shown only on
	// request, so that it does not bury the new edits.
	Unread map[string]Unread
	// TaskText is the text of the tasks to be run. The files that it mentions have priority in the review, even if they
	// are unread and unchanged.
	TaskText string
}

// An Unread says what has become of a file since a review left it out.
type Unread int

// What can become of it. The zero value is for a file that was not left out.
const (
	Unchanged Unread = iota + 1
	Edited
)

// A Summary is the review of a comparison.
type Summary struct {
	wire.Changes
	// Rest holds the changes that it leaves out, in the comparison's order.
	Rest []tree.Change
}

// Summarize shows as many of the changes as fit in one review.
func (c Comparison) Summarize(ctx context.Context) (Summary, error) {
	files := make([]wire.ReviewedFile, len(c.Changes))
	room := budget{files: pageFiles, shown: pageBytes, read: readBytes}
	for _, i := range c.byPriority() {
		var err error
		files[i], err = c.fit(ctx, c.Changes[i], &room)
		if err != nil {
			return Summary{}, err
		}
	}
	s := Summary{Changes: wire.Changes{Total: len(files)}}
	var fresh, backlog []wire.ReviewedFile
	for i, f := range files {
		switch {
		case f.Omitted == "":
			s.Files = append(s.Files, f)
			continue
		case c.Unread[c.Changes[i].Path()] == Unchanged:
			f.Omitted = wire.OmittedEarlier
			backlog = append(backlog, f)
		default:
			fresh = append(fresh, f)
		}
		s.Rest = append(s.Rest, c.Changes[i])
	}
	s.Omitted, s.Backlog = len(s.Rest), len(backlog)
	s.Files = slices.Concat(s.Files, fresh[:min(len(fresh), namedOmissions)], backlog[:min(len(backlog), namedBacklog)])
	return s, nil
}

// byPriority returns the indexes of the changes in the order in which they get space in the review: files that the
// recipes mention, then edits, then the others, with the smallest first in each class. So no large file can crowd out a
// small edit.
func (c Comparison) byPriority() []int {
	order, ranks := make([]int, len(c.Changes)), make([]int, len(c.Changes))
	for i, change := range c.Changes {
		order[i] = i
		switch {
		case c.mentions(change):
			ranks[i] = 0
		case change.From.Kind != 0 && change.To.Kind != 0:
			ranks[i] = 1
		case change.To.Kind != 0:
			ranks[i] = 2
		default:
			ranks[i] = 3
		}
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(ranks[a], ranks[b]), cmp.Compare(c.Changes[a].To.Size, c.Changes[b].To.Size))
	})
	return order
}

func (c Comparison) mentions(change tree.Change) bool {
	return strings.Contains(c.TaskText, change.Path())
}

// A budget is the space that is left in a review.
type budget struct{ files, shown, read int64 }

// fit describes a change, with its diff if that is text and there is room for it.
func (c Comparison) fit(ctx context.Context, change tree.Change, room *budget) (wire.ReviewedFile, error) {
	f := c.describe(change)
	if room.files == 0 || c.Unread[change.Path()] == Unchanged && !c.mentions(change) {
		f.Omitted = wire.OmittedLarge
		return f, nil
	}
	if sameContent(change) {
		room.files--
		return f, nil
	}
	omission, cost := wire.OmittedLarge, change.From.Size+change.To.Size
	growth := max(change.To.Size-change.From.Size, change.From.Size-change.To.Size) // No diff is shorter than this.
	if canCompare(change) && cost <= room.read && growth <= room.shown {
		room.read -= cost
		before, after, err := c.contents(ctx, change)
		if err != nil {
			return f, err
		}
		if isBinary(cmp.Or(after, before)) {
			omission = wire.OmittedBinary
		} else if shown := withDiff(f, before, after); int64(len(shown.Diff)) <= room.shown {
			room.files--
			room.shown -= int64(len(shown.Diff))
			return shown, nil
		}
	}
	if change.To.Kind == 0 { // Nothing of a removed file can run, so its name says enough.
		room.files--
		return f, nil
	}
	f.Omitted = omission
	return f, nil
}

// Read returns a page of what the summary leaves out, or of the one file that is asked for.
// It shows every byte, of a binary file too.
func (c Comparison) Read(ctx context.Context, reading wire.Reading) (wire.Page, error) {
	changes, err := c.selected(ctx, reading.Path)
	if err != nil {
		return wire.Page{}, err
	}
	var page wire.Page
	at, size := reading.From, 0
	for {
		switch {
		case at.File < 0 || at.File > len(changes):
			return wire.Page{}, errNoPage
		case at.File == len(changes):
			return page, nil
		case size >= pageBytes || len(page.Files) == pageFiles:
			page.Next = &at
			return page, nil
		}
		f, err := c.part(ctx, changes[at.File], at.Part)
		if err != nil {
			return wire.Page{}, err
		}
		page.Files = append(page.Files, f)
		size += len(f.Diff)
		at.Part++
		if at.Part >= f.Parts {
			at = wire.Position{File: at.File + 1}
		}
	}
}

var errNoPage = wire.Errorf(wire.InvalidRequest, "the review has no such page: start again from its first")

func (c Comparison) selected(ctx context.Context, path string) ([]tree.Change, error) {
	if path == "" {
		s, err := c.Summarize(ctx)
		return s.Rest, err
	}
	for _, change := range c.Changes {
		if display.Path(change.Path()) == path || change.Path() == path {
			return []tree.Change{change}, nil
		}
	}
	return nil, wire.Errorf(wire.NotFound, "%.200q is not among the files that have changed: give its path as the review lists it", path)
}

// Shown returns the files as a person knows them after a review: those of the new tree, with each
// change that was left out undone. The next review is compared with that, and so lists those changes again.
func Shown(ctx context.Context, blobs tree.Source, root wire.Digest, rest []tree.Change) (tree.Files, error) {
	all, err := tree.Diff(ctx, blobs, wire.Digest{}, root)
	if err != nil {
		return nil, err
	}
	files := tree.Files{}
	for _, change := range all {
		files[change.Path()] = change.To
	}
	for _, change := range rest {
		delete(files, change.Path())
		if change.From.Kind != 0 {
			files[change.Path()] = change.From
		}
	}
	return files, nil
}

// LeftOut returns the files that differ between a tree that was approved and what was [Shown] of it,
// with what has become of each in a later tree.
func LeftOut(ctx context.Context, blobs tree.Source, shown, approved, later wire.Digest) (map[string]Unread, error) {
	omitted, err := tree.Diff(ctx, blobs, shown, approved)
	if err != nil || len(omitted) == 0 {
		return nil, err
	}
	unread := map[string]Unread{}
	for _, change := range omitted {
		unread[change.Path()] = Unchanged
	}
	edits, err := tree.Diff(ctx, blobs, approved, later)
	for _, change := range edits {
		if unread[change.Path()] == Unchanged {
			unread[change.Path()] = Edited
		}
	}
	return unread, err
}
