package sandbox

import (
	"slices"

	"github.com/runclerk/runclerk/workers/files/protected"
)

// A Guard says which changes in a writable folder must wait for a [Judge]. They are new symlinks, and changes to
// protected paths, pins, the host's named pipes and any [IgnoreFile]. Only the full level supports a guard. The zero
// Guard guards nothing.
type Guard struct {
	Root  string
	Rules protected.Rules
	// Folders, relative to Root, are those in which every new entry is judged too.
	Folders []string
	// Gate, if set, is a file of the host's. While someone has an exclusive flock on it, every change to a file is judged,
	// in any folder. Taking that lock waits for the changes that are being made without a verdict.
	Gate string
}

// IgnoreFile is the name of the files that tell git what to ignore.
const IgnoreFile = ".gitignore"

func (v *View) guarded() bool { return v.Guard.Root != "" }

func (g Guard) equal(other Guard) bool {
	return g.Root == other.Root && g.Gate == other.Gate && g.Rules.Policy == other.Rules.Policy && slices.Equal(g.Folders, other.Folders) &&
		slices.Equal(g.Rules.Extra, other.Rules.Extra) && slices.Equal(g.Rules.Granted, other.Rules.Granted)
}

func (g Guard) clone() Guard {
	g.Folders, g.Rules.Extra, g.Rules.Granted = slices.Clone(g.Folders), slices.Clone(g.Rules.Extra), slices.Clone(g.Rules.Granted)
	return g
}

// A Change is what a system call is about to do to one path.
type Change struct {
	Kind ChangeKind
	Path string // relative to the guard's root, and free of symlinks
}

// A ChangeKind says what happens to a path.
type ChangeKind uint8

// The kinds of change.
const (
	MakeFile    ChangeKind = iota + 1 // also by linking one there, or by moving a file or a folder
	MakeFolder                        // an empty one
	MakeSymlink                       // also by moving or linking one there
	Modify                            // write, remove, move away, or link elsewhere
	WriteLinked                       // write a file that has other names too
	WritePipe                         // write a named pipe that no task of this view made
)

// Creates reports whether a change of this kind puts something new at its path.
func (k ChangeKind) Creates() bool { return k == MakeFile || k == MakeFolder || k == MakeSymlink }

// A Judge decides on the changes of one system call, which waits meanwhile. A refused call fails
// with EROFS. If done is not nil, it is called once the call has had its effect.
type Judge func(changes []Change) (verdict Verdict, done func())

// A Verdict is a judge's answer. Its lists hold for the rest of the command.
type Verdict struct {
	Allowed bool
	Open    []string // protected paths that need no more judging
	Follow  []string // folders in which every new entry, at any depth, must be judged
}
