package narrate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
)

// A Review is all that a person reads before they approve or trust something. The CLI and the
// console only lay it out, so that neither can show less than the other.
type Review struct {
	Title    string
	Sections []Section
	// Files has the diffs. It can be long, so a front end puts it where it hides none of the rest.
	Files Section
	// Omitted warns of the files whose content is not shown, if there are any. A front end adds how to read them.
	Omitted  string
	Warnings []string
	Question string
}

// A Section is one part of a review. Its fields are shown in this order.
type Section struct {
	Title string
	Lines []Line
	Facts []Fact
	Items []Item
}

// Empty reports whether the section has nothing to say.
func (s Section) Empty() bool { return len(s.Lines)+len(s.Facts)+len(s.Items) == 0 }

// A Line is one statement.
type Line struct {
	Text    string
	Warning bool
}

// An Item is a task, an input or a file.
type Item struct {
	Name        string
	Notes       []string // a word or a few each
	Description string
	Lines       []Line
	Text        string // shown as it is, line by line
	Diff        string // the hunks of a unified diff
	// Omitted is set for a file whose content is not shown. Name then serves as the path of a [wire.Reading].
	Omitted bool
}

// Files puts changed files into words.
func Files(files []wire.ReviewedFile) (items []Item) {
	for _, f := range files {
		items = append(items, Item{Name: f.Path, Notes: fileNotes(f), Diff: f.Diff, Omitted: f.Omitted != ""})
	}
	return items
}

// longLine is the length past which a line is pointed out, since its end is far from its start.
const longLine = 1000

func fileNotes(f wire.ReviewedFile) []string {
	notes := []string{f.Change}
	add := func(applies bool, note string) {
		if applies {
			notes = append(notes, note)
		}
	}
	edited, longest := f.Change == "edited", 0
	for line := range strings.Lines(f.Diff) {
		longest = max(longest, len(line))
	}
	add(f.Unread, "the last review left it out")
	add(f.Symlink && (f.WasSymlink || !edited), "symbolic link")
	add(f.Symlink && !f.WasSymlink && edited, "now a symbolic link")
	add(!f.Symlink && f.WasSymlink, "no longer a symbolic link")
	add(f.Executable && !edited, "executable")
	add(f.Executable && !f.WasExecutable && edited, "now executable")
	add(!f.Executable && f.WasExecutable, "no longer executable")
	add(f.Size == 0 && f.Change != "removed", "empty")
	add(f.Diff == "" && f.Change == "removed" && f.Omitted == "", "its old content is not shown")
	add(f.Parts > 0, fmt.Sprintf("its new content, part %d of %d", f.Part, f.Parts))
	add(f.CRLF, "lines end in CR LF")
	add(f.Escaped, "with escapes")
	add(longest > longLine, "has a line of "+Bytes(int64(longest)))
	add(f.Omitted != "" && f.Size > 0, Bytes(f.Size))
	add(f.Omitted == wire.OmittedBinary, "NOT SHOWN: not text")
	add(f.Omitted == wire.OmittedLarge, "NOT SHOWN: no room in this review")
	add(f.Omitted == wire.OmittedEarlier, "NOT SHOWN")
	add(f.Omitted == wire.OmittedPrivate, "NOT SHOWN: it may hold credentials")
	add(f.Omitted == wire.OmittedUnstored, "NOT SHOWN: the tree is too large to store")
	return notes
}

func omitted(c wire.Changes) string {
	if c.Omitted == 0 {
		return ""
	}
	var fresh, backlog []string
	for _, f := range c.Files {
		if f.Omitted == wire.OmittedEarlier {
			backlog = append(backlog, f.Path)
		} else if f.Omitted != "" {
			fresh = append(fresh, f.Path)
		}
	}
	var sentences []string
	if n := c.Omitted - c.Backlog; n > 0 {
		sentences = append(sentences, fmt.Sprintf("this review does not show the content of %s, too large or not text: %s.", Count(n, "changed file"), some(fresh, n)))
	}
	if c.Backlog > 0 {
		sentences = append(sentences, fmt.Sprintf("the last review left out %s, still unread and unchanged since: %s.", Count(c.Backlog, "file"), some(backlog, c.Backlog)))
	}
	return strings.Join(sentences, " Also, ")
}

func fileWarnings(c wire.Changes) []string {
	var escaped []string
	for _, f := range c.Files {
		if f.Escaped {
			escaped = append(escaped, f.Path)
		}
	}
	return escapeWarning(escaped)
}

func escapeWarning(names []string) []string {
	if len(names) == 0 {
		return nil
	}
	return []string{`bytes that are not text, or characters that cannot be seen, are written as escapes such as \x00 and \u202e in: ` + some(names, len(names))}
}

// some joins the first few names, and counts the rest of total.
func some(names []string, total int) string {
	const most = 10
	names = slices.Clone(names[:min(len(names), most)])
	if total > len(names) {
		names = append(names, fmt.Sprintf("and %d more", total-len(names)))
	}
	return strings.Join(names, ", ")
}
