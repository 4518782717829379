package snapshot_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files/snapshot"
)

// In this model, whatever is named o is ignored, and whatever is named p is protected.
func hasName(file, name string) bool { return strings.Contains("/"+file+"/", "/"+name+"/") }

// A hand edits a folder as a person or a task would. No two of its files begin with the same content.
type hand struct {
	*rapid.T
	written int
}

func (h *hand) act(dir string, least int, actions ...string) {
	for range rapid.IntRange(least, least+3).Draw(h.T, "actions") {
		action, files := rapid.SampledFrom(actions).Draw(h.T, "action"), read(dir)
		maps.DeleteFunc(files, func(file, _ string) bool { return hasName(file, snapshot.StagingName) })
		h.written++
		content, mode, old := fmt.Sprintf("f<%d>", h.written), rapid.SampledFrom([]fs.FileMode{0o644, 0o600, 0o664, 0o750}).Draw(h.T, "mode"), ""
		if len(files) > 0 {
			old = rapid.SampledFrom(files.paths()).Draw(h.T, "file")
		} else {
			action = "create"
		}
		oldFile := filepath.Join(dir, old)
		switch link := strings.HasPrefix(files[old], "l"); {
		case action == "create":
			h.put(dir, content, mode)
		case action == "link":
			h.put(dir, "l"+content[1:], 0)
		case action == "remove":
			must(0, os.Remove(oldFile))
		case action == "move":
			mode = must(os.Lstat(oldFile)).Mode().Perm()
			must(0, os.Remove(oldFile))
			h.put(dir, files[old], mode)
		case action == "compress":
			must(0, os.Remove(oldFile))
			h.put(dir, "fzip of "+files[old][1:], 0o644)
		case action == "hide":
			must(0, errors.Join(os.Remove(oldFile), os.RemoveAll(filepath.Join(dir, "o"))))
			must(0, os.WriteFile(filepath.Join(dir, "o"), []byte("zip of "+files[old][1:]), 0o644))
		case link:
		case action == "edit":
			must(0, os.WriteFile(oldFile, []byte(content[1:]), 0))
		case action == "chmod":
			must(0, os.Chmod(oldFile, must(os.Stat(oldFile)).Mode()^0o100))
		case action == "close":
			must(0, os.Chmod(oldFile, must(os.Stat(oldFile)).Mode()&^0o077))
		case action == "close folder":
			must(0, os.Chmod(filepath.Dir(oldFile), 0o700))
		}
	}
}

// put replaces whatever is in its way. With so few names, files, folders and symlinks keep taking each other's place.
func (h *hand) put(dir, content string, mode fs.FileMode) {
	file := dir
	for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "A", "b", "é", "o", "p"}), 1, 2).Draw(h.T, "path") {
		if info, err := os.Lstat(file); err != nil || !info.IsDir() {
			must(0, errors.Join(os.RemoveAll(file), os.Mkdir(file, 0o755)))
		}
		file = filepath.Join(file, name)
	}
	must(0, os.RemoveAll(file))
	if content[0] == 'l' {
		must(0, os.Symlink(content[1:], file))
	} else {
		must(0, errors.Join(os.WriteFile(file, []byte(content[1:]), mode), os.Chmod(file, mode)))
	}
}

// A disk holds a person's tree and its backup.
type disk string

func (d disk) tree() string   { return string(d) + "/tree" }
func (d disk) backup() string { return string(d) + "/backup" }

// clone returns the disk as a process that is killed now would leave it.
func (l lab) clone(d disk) disk {
	clone := must(os.MkdirTemp(l.dir, ""))
	must(0, os.CopyFS(clone, os.DirFS(string(d))))
	for file, mode := range modes(string(d)) {
		must(0, os.Chmod(filepath.Join(clone, file), mode))
	}
	return disk(clone)
}

// modes returns those of the files, and of the folders that hold any.
func modes(dir string) map[string]fs.FileMode {
	found := map[string]fs.FileMode{}
	for file, content := range read(dir) {
		if content[0] != 'l' {
			found[file] = must(os.Stat(filepath.Join(dir, file))).Mode()
		}
		for file != "." {
			file = filepath.Dir(file)
			found[file] = must(os.Stat(filepath.Join(dir, file))).Mode()
		}
	}
	return found
}

func (m model) holds(content string) bool {
	return slices.ContainsFunc(m.paths(), func(file string) bool { return strings.Contains(m[file], content[1:]) })
}

// A story is a task that ran on a worker while a person went on editing.
type story struct {
	lab
	from, to                       wire.Digest
	base, theirs, mine             model // what was sent, all that the task left, and the person's tree by then
	result                         model // the part of theirs that is in its snapshot
	baseModes, theirModes, myModes map[string]fs.FileMode
	remarks                        snapshot.Remarks
	incomplete                     bool
	disk                           disk
	hand                           *hand
}

func newStory(l lab) story {
	h := &hand{T: l.T}
	s := story{lab: l, disk: disk(must(os.MkdirTemp(l.dir, ""))), hand: h}
	home := &snapshot.Tree{Path: s.disk.tree()}
	must(0, os.Mkdir(home.Path, 0o755))
	h.act(home.Path, 4, "create", "create", "create", "link", "close folder")
	s.base = read(home.Path)
	maps.DeleteFunc(s.base, func(file, _ string) bool { return hasName(file, "o") })
	must(home.Scan(l.Context(), s.base.paths()))
	must(0, home.Send(l.Context(), l.server))
	s.from = home.Root

	work := l.tree()
	must(0, work.Checkout(l.Context(), l.server, s.from, home.Modes()))
	s.baseModes = modes(work.Path)
	for file, mode := range s.baseModes {
		if want := must(os.Stat(filepath.Join(home.Path, file))).Mode(); mode&0o066 != want&0o066 {
			l.Fatalf("%q is %s, and %s in the checkout", file, want, mode)
		}
	}
	h.act(work.Path, 2, "move", "hide", "compress", "move", "remove", "edit", "chmod", "close", "close folder", "create", "link")
	s.remarks, s.theirModes = must(work.Rescan(l.Context(), ignoring(work.Path, new(int)))), modes(work.Path)
	s.incomplete = len(s.remarks.LeftOut) > 0
	must(0, work.Send(l.Context(), l.server))
	s.to, s.theirs, s.result = work.Root, read(work.Path), read(l.copyOf(work.Root).Path)

	if rapid.Bool().Draw(l.T, "the person edits") {
		h.act(home.Path, 1, "edit", "edit", "create", "remove", "chmod")
	}
	s.mine, s.myModes = read(home.Path), modes(home.Path)
	return s
}

func (s story) merge(d disk, beforeStep func(string) error) (snapshot.Merged, error) {
	return s.mergeUntil(s.Context(), d, beforeStep)
}

func (s story) mergeUntil(ctx context.Context, d disk, beforeStep func(string) error) (snapshot.Merged, error) {
	options := snapshot.MergeOptions{Backup: d.backup(), Incomplete: s.incomplete, Modes: s.remarks.Modes, Protected: func(c tree.Change) bool { return hasName(c.Path(), "p") }}
	return snapshot.Merge(ctx, s.server, s.from, s.to, d.tree(), options.Watching(beforeStep))
}

// checkSafe is what must hold at every moment of a merge.
func (s story) checkSafe(d disk) {
	now, all := read(d.tree()), read(string(d))
	maps.DeleteFunc(all, func(file, _ string) bool { return hasName(file, snapshot.StagingName) })
	for file, content := range s.mine {
		if !all.holds(content) {
			s.Fatalf("the content of %q is lost", file)
		}
		if (content != s.base[file] || hasName(file, "p")) && now[file] != content {
			s.Fatalf("%q is the person's own or protected, and has become %q", file, now[file])
		}
	}
	for file, content := range now {
		if content != s.mine[file] && (content != s.result[file] || hasName(file, "p")) && !hasName(file, snapshot.StagingName) {
			s.Fatalf("%q holds %q, which nobody may have put there", file, content)
		}
		if content != s.mine[file] && !hasName(file, snapshot.StagingName) {
			s.checkNoWider(d, file)
		}
	}
}

// checkNoWider holds a file that has come back, and the folders above it, to what they were in the checkout.
func (s story) checkNoWider(d disk, file string) {
	for path := file; ; path = filepath.Dir(path) {
		mode, theirs := must(os.Lstat(filepath.Join(d.tree(), path))).Mode(), s.theirModes[path]
		personChose := theirs == s.baseModes[path] && s.myModes[path] != theirs
		if mode&fs.ModeSymlink == 0 && !personChose && mode&0o066&^theirs != 0 {
			s.Fatalf("%q was %s in the checkout, and is %s", path, theirs, mode)
		}
		if path == "." {
			return
		}
	}
}

// checkComplete is what must hold once a merge has succeeded.
func (s story) checkComplete(d disk, merged snapshot.Merged) {
	s.checkSafe(d)
	now, want := read(d.tree()), maps.Clone(s.mine)
	for _, file := range merged.Removed {
		delete(want, file)
	}
	for _, file := range merged.Written {
		want[file] = s.result[file]
	}
	s.equal(now, want)
	reported := slices.Concat(merged.Written, merged.Removed, merged.Conflicts, merged.Protected, merged.Spared, merged.NotWidened)
	for _, file := range slices.Concat(s.base.paths(), s.result.paths()) {
		changed, listed := s.base[file] != s.result[file], slices.Contains(reported, file)
		if changed && !listed || listed && !changed && s.baseModes[file] == s.theirModes[file] {
			s.Fatalf("%q is reported wrongly in %+v", file, merged)
		}
	}
	// Content that the task kept stays in the tree itself, unless another file needed its place.
	for _, file := range merged.Removed {
		replaced := slices.ContainsFunc(merged.Written, func(other string) bool { return related(file, other) })
		if content := s.mine[file]; content != "" && s.theirs.holds(content) && !now.holds(content) && !replaced {
			s.Fatalf("%q was moved to a file that did not arrive, and is gone from the tree", file)
		}
	}
	for _, file := range merged.Conflicts {
		obstacle := func(other string) bool {
			return related(file, other) && (s.mine[other] != s.base[other] || hasName(other, "p"))
		}
		if !slices.ContainsFunc(slices.Concat(s.base.paths(), s.mine.paths()), obstacle) {
			s.Fatalf("%q is held back for no reason", file)
		}
	}
	if len(merged.Spared) > 0 && !s.incomplete && len(merged.Conflicts)+len(merged.Protected) == 0 {
		s.Fatalf("%q are spared for no reason", merged.Spared)
	}
	for file, mode := range modes(d.tree()) {
		if was, had := s.myModes[file]; had && mode.Type() == was.Type() && mode&0o066&^was != 0 {
			s.Fatalf("%q went from %s to %s", file, was, mode)
		}
	}
	for file, content := range s.result {
		if now[file] == content && !slices.Contains(merged.Conflicts, file) && !hasName(file, "p") {
			s.checkNoWider(d, file)
		}
	}
	if _, err := os.Lstat(filepath.Join(d.tree(), snapshot.StagingName)); err == nil {
		s.Fatal("the staging folder is left")
	}
}

// checkRemovesLast holds until a merge is complete: only a file that is in the way goes before all others have come.
func (s story) checkRemovesLast(d disk, complete snapshot.Merged) {
	now := read(d.tree())
	if !slices.ContainsFunc(complete.Written, func(file string) bool { return now[file] != s.result[file] }) {
		return
	}
	for _, file := range complete.Removed {
		inTheWay := slices.ContainsFunc(complete.Written, func(other string) bool { return related(file, other) })
		if now[file] != s.mine[file] && !inTheWay {
			s.Fatalf("%q is gone before all of %q have come", file, complete.Written)
		}
	}
}

// related reports whether two paths are equal, or one lies below the other.
func related(a, b string) bool {
	return strings.HasPrefix(a+"/", b+"/") || strings.HasPrefix(b, a+"/")
}

func TestAMergeLosesNothingWhereverItIsKilled(t *testing.T) {
	inLabs(t, func(l lab) {
		s := newStory(l)
		var killed []disk
		var steps []string
		merged, err := s.merge(s.disk, func(step string) error {
			killed, steps = append(killed, l.clone(s.disk)), append(steps, step)
			return nil
		})
		must(0, err)
		s.checkComplete(s.disk, merged)
		for _, d := range append(killed, l.clone(s.disk)) {
			s.checkSafe(d)
			s.checkRemovesLast(d, merged)
			s.checkComplete(d, must(s.merge(d, nil)))
			l.equal(read(d.tree()), read(s.disk.tree()))
		}
		// A power loss may undo whatever is not synced, so the tree must not change before that.
		unsynced := false
		for _, step := range steps {
			if unsynced && (step == "write" || step == "remove") {
				l.Fatalf("the tree changes before a sync, in %q", steps)
			}
			unsynced = step == "stage" || step == "back up"
		}
	})
}

func TestAMergeLosesNothingWhereverTheDiskFills(t *testing.T) {
	inLabs(t, func(l lab) {
		s := newStory(l)
		undisturbed := l.clone(s.disk)
		must(s.merge(undisturbed, nil))
		for room := 0; ; room++ {
			d, steps, begun := l.clone(s.disk), 0, false
			_, err := s.merge(d, func(step string) error {
				steps++
				if steps == room+1 { // Only once, so that no later step's error can stand in for this one.
					return syscall.ENOSPC
				}
				begun = begun || step == "write" || step == "remove"
				return nil
			})
			if steps <= room {
				return
			}
			if !errors.Is(err, syscall.ENOSPC) {
				l.Fatalf("with a full disk, it returned %v", err)
			}
			s.checkSafe(d)
			if !begun {
				l.equal(read(d.tree()), s.mine)
			}
			s.checkComplete(d, must(s.merge(d, nil)))
			l.equal(read(d.tree()), read(undisturbed.tree()))
		}
	})
}

func TestAMergeLosesNothingWhereverItIsInterrupted(t *testing.T) {
	inLabs(t, func(l lab) {
		s := newStory(l)
		undisturbed, steps := l.clone(s.disk), 0
		must(s.merge(undisturbed, func(string) error { steps++; return nil }))
		for last := range steps {
			ctx, interrupt := context.WithCancel(l.Context())
			d, step := l.clone(s.disk), 0
			merged, err := s.mergeUntil(ctx, d, func(string) error {
				step++
				if step > last {
					interrupt()
				}
				return nil
			})
			interrupt()
			if err == nil {
				s.checkComplete(d, merged)
			}
			s.checkSafe(d)
			s.checkComplete(d, must(s.merge(d, nil)))
			l.equal(read(d.tree()), read(undisturbed.tree()))
		}
	})
}

func TestAMergeKeepsWhatThePersonSavesAtAnyStep(t *testing.T) {
	inLabs(t, func(l lab) {
		s, steps := newStory(l), 0
		must(s.merge(l.clone(s.disk), func(string) error { steps++; return nil }))
		for at := range steps {
			d, step, saved := l.clone(s.disk), -1, model{}
			must(s.merge(d, func(string) error {
				step++
				if step == at {
					before := read(d.tree())
					s.hand.act(d.tree(), 2, "edit", "edit", "create")
					saved = read(d.tree())
					maps.DeleteFunc(saved, func(file, content string) bool { return before[file] == content || hasName(file, snapshot.StagingName) })
				}
				return nil
			}))
			now := read(d.tree())
			for file, content := range saved {
				if now[file] != content {
					l.Fatalf("%q was saved before step %d, and has become %q", file, at, now[file])
				}
			}
		}
	})
}

func TestTwoMergesAtOnceDoWhatOneDoes(t *testing.T) {
	inLabs(t, func(l lab) {
		s := newStory(l)
		alone := l.clone(s.disk)
		must(s.merge(alone, nil))
		other := make(chan snapshot.Merged)
		go func() { other <- must(s.merge(s.disk, nil)) }()
		for _, merged := range []snapshot.Merged{must(s.merge(s.disk, nil)), <-other} {
			s.checkComplete(s.disk, merged)
		}
		l.equal(read(s.disk.tree()), read(alone.tree()))
	})
}
