package sandbox

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/files/protected"
)

// A screener is the helper's side of a [Guard], for one command. It picks out the changes that the judge must see and
// allows the rest itself, since asking the worker takes longer than making the change.
type screener struct {
	Guard
	pinned    map[string]bool // by absolute path
	followed  []string
	questions *questioner
}

// relative returns a path in the room relative to the guard's root, and whether it lies below that root.
func (s *screener) relative(file string) (string, bool) {
	rest, inside := strings.CutPrefix(file, s.Root+"/")
	return rest, inside && s.Root != ""
}

// toJudge returns the change if the judge must see it, always or while the gate is shut, and otherwise nil.
func (s *screener) toJudge(kind ChangeKind, file string) []Change {
	name, guarded := s.relative(file)
	if !guarded {
		return nil
	}
	change := Change{kind, name}
	gated := s.Gate != "" && kind != MakeFolder
	if !gated && !s.alwaysJudged(change) {
		return nil
	}
	return []Change{change}
}

func (s *screener) alwaysJudged(change Change) bool {
	kind, name, file := change.Kind, change.Path, s.Root+"/"+change.Path
	_, ask := s.Rules.Find(name)
	switch {
	case ask, s.pinned[file], kind == WritePipe:
	case (kind == WriteLinked || kind == MakeSymlink || path.Base(name) == IgnoreFile) && !protected.InPackage(name):
	case kind == MakeSymlink && s.Rules.Leads(name):
	case kind.Creates() && (slices.Contains(s.Folders, path.Dir(name)) || s.follows(file)):
	default:
		return false
	}
	return true
}

func (s *screener) follows(file string) bool {
	return slices.ContainsFunc(s.followed, func(folder string) bool { return files.Within(path.Join(s.Root, folder), file) })
}

// toJudgeInMove returns the changes that the judge must see for a move, including those to the contents of a moved
// folder. The argument folder is a path by which the helper can read that folder.
func (s *screener) toJudgeInMove(from, to string, mode uint32, folder string) ([]Change, error) {
	changes := slices.Concat(s.toJudge(Modify, from), s.toJudge(kindOf(mode), to))
	oldName, guarded := s.relative(from)
	newName, _ := s.relative(to)
	if mode != unix.S_IFDIR || !guarded || protected.InPackage(oldName) && protected.InPackage(newName) {
		return changes, nil
	}
	err := fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		kind := MakeFile
		if entry.Type() == fs.ModeSymlink {
			kind = MakeSymlink
		}
		changes = append(changes, s.toJudge(Modify, from+"/"+name)...)
		changes = append(changes, s.toJudge(kind, to+"/"+name)...)
		// The verdict on a protected folder is the verdict on all that it holds.
		_, isProtected := protected.Rules{}.Find(entry.Name())
		if entry.IsDir() && (isProtected || protected.InPackage(entry.Name())) {
			return fs.SkipDir
		}
		return nil
	})
	return changes, err
}

// kindOf returns the change that puts a file of this type somewhere.
func kindOf(fileType uint32) ChangeKind {
	if fileType == unix.S_IFLNK {
		return MakeSymlink
	}
	return MakeFile
}

// ifAllowed makes a call's changes, unless the judge refuses them. With no worker to ask, it refuses.
func (s *screener) ifAllowed(q question, act func() error) error {
	s.questions.mu.Lock()
	defer s.questions.mu.Unlock()
	var verdict Verdict
	if s.questions.send(q) != nil {
		return unix.EROFS
	}
	if _, err := s.questions.receive(&verdict); err != nil {
		return unix.EROFS
	}
	defer s.questions.send(true) //nolint:errcheck // If the worker has gone, the command is about to be killed.
	if !verdict.Allowed {
		return unix.EROFS
	}
	s.Rules.Granted = append(slices.Clip(s.Rules.Granted), verdict.Open...)
	for _, folder := range verdict.Follow {
		if !slices.Contains(s.followed, folder) {
			s.followed = append(s.followed, folder)
		}
	}
	return act()
}

// A questioner is the helper's end of a channel for questions. A lane's earlier rooms go on using it
// while they have processes, so they take turns.
type questioner struct {
	*channel
	mu sync.Mutex
}

// tell sends a question that has no answer.
func (q *questioner) tell(news question) {
	q.mu.Lock()
	defer q.mu.Unlock()
	_ = q.send(news) // A worker that has gone needs no news.
}
