package wire

import (
	"time"

	"github.com/runclerk/runclerk/events"
)

// The operations with which a person reads what they are asked to approve or to trust. [OpReview]
// and [OpReviewRun] show as much as fits in one review, and the other two whatever that left out.
const (
	OpReviewRun  Op[Look, RunReview]  = "review-run"
	OpReadRun    Op[ReadRun, Page]    = "read-run"
	OpReadConfig Op[ReadConfig, Page] = "read-config"
)

// A RunReview is what a person reads before they approve an execution.
type RunReview struct {
	Execution events.Execution  `json:"execution"`
	Content   map[string]string `json:"content,omitempty"`
	Command   []byte            `json:"command"` // of an exec, with known secrets masked
	Variables []Variable        `json:"variables,omitempty"`
	// Tasks holds the task that was asked for, and then those that it depends on.
	Tasks []Definition `json:"tasks,omitempty"`
	// Base is the approval that the files are compared with. With none, every file is new.
	Base    *Base   `json:"base,omitempty"`
	Changes Changes `json:"changes"`
	// Unstored has the files of a folder that are not stored, and so are in neither the base nor Changes.
	Unstored []ReviewedFile `json:"unstored,omitempty"`
	// NoCode says why none of the code can be shown, if that is so.
	NoCode string `json:"no_code,omitempty"`
}

// A Variable is one that the caller passes to a task.
type Variable struct {
	Name  string `json:"name"`
	Value string `json:"value,omitempty"`
	// Hidden is set if the value may be a credential. Value then has at most the scheme and host of a URL.
	Hidden bool `json:"hidden,omitempty"`
}

// A Definition is a task's source, as its author wrote it.
type Definition struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Question    string `json:"question,omitempty"`
	Text        string `json:"text,omitempty"`
}

// A Base is the latest approval in a project for which a person was shown the code.
type Base struct {
	Seq       uint64    `json:"seq"` // of its reviewed event
	Execution string    `json:"execution"`
	Actor     string    `json:"actor"`
	Time      time.Time `json:"time"`
}

// BaseSeq names the review's base. It is zero if there is none.
func (r RunReview) BaseSeq() uint64 {
	if r.Base == nil {
		return 0
	}
	return r.Base.Seq
}

// Changes are the files that differ from what a person was shown before.
type Changes struct {
	Files []ReviewedFile `json:"files"`
	// Total counts the changes, of which Files may list only some.
	Total int `json:"total"`
	// Omitted counts those whose content is not shown, listed or not. Backlog counts those among them
	// that an earlier review left out too, and that have not changed since.
	Omitted int `json:"omitted,omitempty"`
	Backlog int `json:"backlog,omitempty"`
}

// A ReviewedFile is one file, and how it differs from what a person was shown before. Its path and its diff are safe to
// print: invisible and control characters are escaped.
type ReviewedFile struct {
	events.File
	Change string `json:"change,omitempty"` // "added", "edited", "removed", or "unchanged" for one that is not stored
	// WasExecutable and WasSymlink describe an edited file as it was.
	WasExecutable bool  `json:"was_executable,omitempty"`
	WasSymlink    bool  `json:"was_symlink,omitempty"`
	Size          int64 `json:"size,omitempty"`
	// Unread is set if the last review left the file out, so that some of the change is older than that.
	Unread bool `json:"unread,omitempty"`

	Diff    string   `json:"diff,omitempty"` // the hunks of a unified diff
	Omitted Omission `json:"omitted,omitempty"`
	// Escaped is set if Diff has escapes that the file does not.
	Escaped bool `json:"escaped,omitempty"`
	// CRLF is set if every line ends in CR LF, and Diff therefore leaves out the CRs.
	CRLF bool `json:"crlf,omitempty"`
	// Part and Parts are set if Diff is one part of the new content, of a file too large to compare.
	Part  int `json:"part,omitempty"`
	Parts int `json:"parts,omitempty"`
}

// An Omission is why a review does not show a file's content.
type Omission string

// The omissions.
const (
	OmittedBinary   Omission = "binary"   // it is not text
	OmittedLarge    Omission = "large"    // it does not fit
	OmittedEarlier  Omission = "earlier"  // an earlier review left it out, and it has not changed since
	OmittedPrivate  Omission = "private"  // it is not stored, since it may hold credentials
	OmittedUnstored Omission = "unstored" // it is not stored, since its tree is too large
)

// A Reading asks for a page of what a review left out, or of one changed file.
type Reading struct {
	Path string   `json:"path,omitempty"` // as the review writes it
	From Position `json:"from,omitzero"`
}

// A Position is where a page begins: the index of a file, and of a part of that file.
type Position struct {
	File int `json:"file"`
	Part int `json:"part"`
}

// A Page answers a [Reading].
type Page struct {
	Files []ReviewedFile `json:"files"`
	Next  *Position      `json:"next,omitempty"` // nil on the last page
}

// ReadRun is a [Reading] of the review of an execution.
type ReadRun struct {
	Reading
	ID   string `json:"id"`
	Base uint64 `json:"base"` // that the review had
}

// ReadConfig is a [Reading] of the review of a project's config.
type ReadConfig struct {
	Reading
	Source Source `json:"source"`
	Config string `json:"config"` // the digest that the review had
}

// SourceField implements [Sourced].
func (r *ReadConfig) SourceField() *Source { return &r.Source }

// Approve lets an execution run.
type Approve struct {
	ID string `json:"id"`
	// Shown says what the person was shown. Without it, no code counts as shown.
	Shown *Shown `json:"shown,omitempty"`
}

// Shown describes a review that a front end has put before a person.
type Shown struct {
	Base uint64 `json:"base"`          // that the review had
	All  bool   `json:"all,omitempty"` // also every page of what it left out
}
