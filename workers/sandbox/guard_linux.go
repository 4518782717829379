package sandbox

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/files/protected"
)

// A screener is the helper's side of a [Guard], for one command. It picks out the changes that the judge must see and
// allows the rest itself, since asking the worker takes longer than making the change.
type screener struct {
	Guard
	pinned    map[string]bool // by absolute path
	followed  []string
	questions *channel
}

// relative returns a path in the room relative to the guard's root, and whether it lies below that root.
func (s *screener) relative(file string) (string, bool) {
	rest, inside := strings.CutPrefix(file, s.Root+"/")
	return rest, inside && s.Root != ""
}

// toJudge returns the change if the judge must see it, and otherwise nil.
func (s *screener) toJudge(kind ChangeKind, file string) []Change {
	name, guarded := s.relative(file)
	if !guarded {
		return nil
	}
	_, ask := s.Rules.Find(name)
	switch {
	case ask, s.pinned[file], kind == WritePipe:
	case (kind == WriteLinked || kind == MakeSymlink || path.Base(name) == IgnoreFile) && !protected.InPackage(name):
	case kind == MakeSymlink && s.Rules.Leads(name):
	case kind.Creates() && (slices.Contains(s.Folders, path.Dir(name)) || s.follows(file)):
	default:
		return nil
	}
	return []Change{{kind, name}}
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
func (s *screener) ifAllowed(changes []Change, act func() error) error {
	if len(changes) == 0 {
		return act()
	}
	var verdict Verdict
	if s.questions.send(changes) != nil {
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
	s.followed = append(s.followed, verdict.Follow...)
	return act()
}

// answerQuestions is the worker's side of ifAllowed. It returns when the helper has gone.
func (h *helper) answerQuestions() {
	for {
		var changes []Change
		if _, err := h.questions.receive(&changes); err != nil {
			return
		}
		var verdict Verdict
		var done func()
		if judge := h.judge.Load(); judge != nil && *judge != nil {
			panics.Log("judging a change", func() { verdict, done = (*judge)(changes) }) // After a panic it is refused.
		}
		if h.questions.send(verdict) == nil {
			_, _ = h.questions.receive(new(bool)) // If the helper has gone, the next receive says so.
		}
		if done != nil {
			panics.Log("judging a change", done)
		}
	}
}
