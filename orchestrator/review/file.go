package review

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

const (
	// compareBytes is the largest file that is compared with its old version, and diffBytes the longest
	// diff that a page takes. Past either, the new content is shown whole, one blob at a time.
	compareBytes = 4 << 20
	diffBytes    = 2 << 20
)

// describe returns a change's description, without its content.
func (c Comparison) describe(change tree.Change) wire.ReviewedFile {
	f := wire.ReviewedFile{Size: change.To.Size, Unread: c.Unread[change.Path()] != 0, File: events.File{
		Path: display.Path(change.Path()), Executable: change.To.Kind == tree.Executable, Symlink: change.To.Kind == tree.Symlink,
	}}
	switch {
	case change.From.Kind == 0:
		f.Change = "added"
	case change.To.Kind == 0:
		f.Change = "removed"
	default:
		f.Change, f.WasExecutable, f.WasSymlink = "edited", change.From.Kind == tree.Executable, change.From.Kind == tree.Symlink
	}
	return f
}

// retyped reports whether a file has become a symlink, or the reverse. The same bytes then mean another thing.
func retyped(change tree.Change) bool {
	return change.To.Kind != 0 && (change.From.Kind == tree.Symlink) != (change.To.Kind == tree.Symlink)
}

func sameContent(change tree.Change) bool {
	return slices.Equal(change.From.Blobs, change.To.Blobs) && !retyped(change)
}

func canCompare(change tree.Change) bool {
	return max(change.From.Size, change.To.Size) <= compareBytes
}

// contents returns the two versions of a file to compare.
func (c Comparison) contents(ctx context.Context, change tree.Change) (before, after string, err error) {
	if !retyped(change) {
		before, err = c.content(ctx, change.From)
	}
	if err == nil {
		after, err = c.content(ctx, change.To)
	}
	return before, after, err
}

func (c Comparison) content(ctx context.Context, e tree.Entry) (string, error) {
	content, err := tree.Content(ctx, c.Blobs, e)
	if e.Kind == tree.Symlink { // Keep the diff from reporting a missing final newline.
		content = append(content, '\n')
	}
	return string(content), err
}

// part returns the diff of a change, or else one part of its new content.
func (c Comparison) part(ctx context.Context, change tree.Change, part int) (wire.ReviewedFile, error) {
	f := c.describe(change)
	if part == 0 && sameContent(change) {
		return f, nil
	}
	if part == 0 && canCompare(change) {
		before, after, err := c.contents(ctx, change)
		if err != nil {
			return f, err
		}
		if shown := withDiff(f, before, after); len(shown.Diff) <= diffBytes {
			return shown, nil
		}
	}
	blobs := change.To.Blobs
	if part == 0 && len(blobs) == 0 {
		return f, nil
	} else if part < 0 || part >= len(blobs) {
		return f, errNoPage
	}
	content, err := c.content(ctx, tree.Entry{Blobs: blobs[part : part+1]})
	f.Part, f.Parts = part+1, len(blobs)
	return withDiff(f, "", content), err
}

// withDiff compares the bytes themselves, and only then escapes them: a character and the text of
// its escape look alike, and an edit from one to the other must still show.
func withDiff(f wire.ReviewedFile, before, after string) wire.ReviewedFile {
	diff := udiff.Unified("before", "after", before, after)
	diff = strings.TrimPrefix(diff, "--- before\n+++ after\n")
	f.CRLF = strings.Contains(diff, "\r\n") && onlyCRLF(before) && onlyCRLF(after)
	if f.CRLF {
		diff = strings.ReplaceAll(diff, "\r\n", "\n")
	}
	f.Diff = display.Escape(diff)
	f.Escaped = f.Diff != diff
	return f
}

// onlyCRLF reports whether every line ends in CR LF, and there is no other CR.
func onlyCRLF(text string) bool {
	ends := strings.Count(text, "\r\n")
	return strings.Count(text, "\n") == ends && strings.Count(text, "\r") == ends
}

// isBinary reports whether over a tenth of some content is not text. With less, such as a script
// with a NUL in a comment, a person can read it once those bytes are written as escapes.
func isBinary(content string) bool {
	const few = 16
	odd := 0
	for _, r := range content {
		if r == utf8.RuneError || r < ' ' && r != '\n' && r != '\t' && r != '\r' {
			odd++
		}
	}
	return odd > few && odd > len(content)/10
}
