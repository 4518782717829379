package wire

import (
	"fmt"
	"strings"

	"github.com/runclerk/runclerk/events"
)

// A Source says where a project's files are, and how the caller sees them.
type Source struct {
	// Dir is absolute. The project is the nearest root at or above it.
	Dir string `json:"dir"`
	// Chosen makes Dir itself the project if there is no such root, as for one that is yet to be set up.
	Chosen   bool   `json:"chosen,omitempty"`
	Justfile string `json:"justfile,omitempty"` // absolute; replaces the root's own
	Env      Env    `json:"env,omitempty"`      // the forwarded variables
	Safe     bool   `json:"safe,omitempty"`     // run no project code at all
	// ForShell reads the project as a shell command needs it. Its root is the nearest runclerk.toml, and its
	// runners' files are not read, so it has no tasks of theirs.
	ForShell bool `json:"for_shell,omitempty"`

	// On a team server the files are a snapshot of the project of this name: the one given, or else
	// the one last pushed. Dir then only says where the caller has them, and Justfile is relative.
	Project  string       `json:"project,omitempty"`
	Naming   *Naming      `json:"naming,omitempty"` // nil unless Project was worked out from a working tree
	Snapshot string       `json:"snapshot,omitempty"`
	Modes    events.Modes `json:"modes,omitempty"`
	Git      events.Git   `json:"git,omitzero"`
	Unsent   []string     `json:"unsent,omitempty"` // config and dotenv files that the snapshot lacks
	Actor    string       `json:"actor,omitempty"`  // set by the orchestrator; workspaces are kept apart by it
	// The orchestrator sets these: about how large a checkout is, and how many files and folders it has.
	Bytes   int64 `json:"bytes,omitempty"`
	Entries int64 `json:"entries,omitempty"`
}

// InFolder reports whether the source names only a folder of the caller's machine.
// A team server's client sends that folder's files, and names their snapshot in its place.
func (s Source) InFolder() bool { return s.Dir != "" && !s.Named() && !s.Remote() }

// Named reports whether the source has a project's name on a team server, with or without a snapshot.
func (s Source) Named() bool { return s.Project != "" }

// Remote reports whether the files are a snapshot, which a worker checks out.
// Once the orchestrator has located a source, it is either Remote or [Source.InFolder].
func (s Source) Remote() bool { return s.Snapshot != "" }

// AnyWorker returns the source for a question about no project that any of a team's workers may
// answer, from its own environment. It has no files to check out.
func AnyWorker() Source { return Source{Snapshot: "any"} }

// A Naming says where a working tree's project name came from.
type Naming struct {
	Origin events.Origin `json:"origin"`
	Chosen bool          `json:"chosen,omitempty"` // by a person, in runclerk.toml
}

// A Sourced request names a project's files. Its source is replaced by a snapshot on its way to a team server.
type Sourced interface{ SourceField() *Source }

// SourceField implements [Sourced].
func (s *Source) SourceField() *Source { return s }

// SourceField implements [Sourced].
func (s *Submission) SourceField() *Source { return &s.Source }

// SourceField implements [Sourced].
func (t *Trust) SourceField() *Source { return &t.Source }

// SourceField implements [Sourced].
func (q *MiseQuery) SourceField() *Source { return &q.Source }

// Key returns a string that is equal for sources that see one project the same way, whichever snapshot they have.
func (s Source) Key() string {
	return fmt.Sprintf("%t %t %t %s %s %s\x00%s\x00%s", s.Safe, s.Chosen, s.ForShell, s.Project, s.Actor, s.Dir, s.Justfile, strings.Join(s.Env.List(), "\x00"))
}
