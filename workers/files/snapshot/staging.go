package snapshot

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events/tree"
)

// stagingName is the folder, at the top of a tree, where a merge keeps new content until all of it
// is there. It lies in the tree so that a rename can put each file in place. It never holds a
// person's own file, and its .gitignore, which is also its lock, hides it from git and from snapshots.
const stagingName = ".runclerk-staging"

func isStaging(path string) bool {
	return strings.Contains("/"+strings.ToLower(path)+"/", "/"+stagingName+"/")
}

type staging struct {
	top, dir folder
	lock     int
}

// Sweep removes what a merge left in a folder when its process died. It leaves a running merge alone.
func Sweep(dir string) {
	top, err := openTop(dir)
	if err != nil {
		return
	}
	defer top.close()
	if found, _, _, _ := top.stat(stagingName); found.Kind == tree.Folder {
		if s, err := tryLockStaging(top); err == nil {
			s.release()
		}
	}
}

// lockStaging waits for any other merge in the tree, and returns an empty staging folder.
func lockStaging(ctx context.Context, top folder) (*staging, error) {
	for {
		s, err := tryLockStaging(top)
		if !errors.Is(err, errBusy) {
			return s, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

var errBusy = errors.New("another merge has the staging folder")

func tryLockStaging(top folder) (*staging, error) {
	if err := unix.Mkdirat(int(top), stagingName, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, pathError("mkdir", stagingName, err)
	}
	dir, err := top.open(stagingName, false)
	if errors.Is(err, unix.ENOENT) {
		return nil, errBusy // Its last user has just removed it.
	} else if err != nil {
		return nil, err
	}
	s := &staging{top: top, dir: dir}
	if err := s.takeLock(); err != nil {
		dir.close()
		if !errors.Is(err, errBusy) {
			top.removeEmptyFolders(stagingName)
		}
		return nil, err
	}
	s.clear()
	if _, err := unix.Pwrite(s.lock, []byte("*\n"), 0); err != nil {
		s.release()
		return nil, pathError("write", stagingName, err)
	}
	return s, nil
}

func (s *staging) takeLock() (err error) {
	s.lock, err = unix.Openat(int(s.dir), ignoreFile, unix.O_RDWR|unix.O_CREAT|noFollow, 0o600)
	if errors.Is(err, unix.ENOENT) {
		return errBusy
	} else if err != nil {
		return pathError("create", stagingName, err)
	}
	// A file system with no locks gives another error. A merge there has to do without.
	held := errors.Is(unix.Flock(s.lock, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
	var locked unix.Stat_t
	if held || unix.Fstat(s.lock, &locked) != nil || locked.Nlink == 0 {
		unix.Close(s.lock)
		return errBusy
	}
	return nil
}

// clear removes all but the lock. What stays does no harm, or fails the merge that needs its name.
func (s *staging) clear() {
	entries, _ := s.dir.list()
	for _, entry := range entries {
		if entry.Name() != ignoreFile {
			_ = s.dir.remove(entry.Name())
		}
	}
}

func (s *staging) release() {
	s.clear()
	_ = s.dir.remove(ignoreFile) // The next merge or sweep tries again.
	unix.Close(s.lock)
	s.dir.close()
	s.top.removeEmptyFolders(stagingName)
}

// maxSyncs is how many files are synced at once, so that they share the disk's flushes.
const maxSyncs = 16

// stage fetches the content of every write, and returns once that would survive a power loss.
func (m *merge) stage(ctx context.Context, source tree.Source) error {
	writes := m.pending(func(e *edit) bool { return !e.Removes() && !e.onlyMode() })
	var changes []tree.Change
	for _, e := range writes {
		changes = append(changes, e.Change)
	}
	nextBlob, stop := contents(ctx, source, changes)
	defer stop()
	for i, e := range writes {
		e.staged = strconv.Itoa(i)
		err := m.step("stage")
		if err == nil {
			err = m.staging.dir.create(e.staged, e.To, e.mode, nextBlob)
		}
		if err == nil && e.keepsMode() {
			err = m.passOnAccess(m.staging.dir, e.staged, e)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", e.Path(), cause(err))
		}
	}
	if err := m.step("sync"); err != nil {
		return err
	}
	var syncs errgroup.Group
	syncs.SetLimit(maxSyncs)
	for _, e := range writes {
		syncs.Go(func() error { return m.staging.dir.sync(e.staged) })
	}
	return syncs.Wait()
}

// passOnAccess gives new content the permissions of the file that it replaces, whatever the umask,
// and its owner and group as far as this user may.
func (m *merge) passOnAccess(to folder, name string, e *edit) error {
	if f, err := m.top.open(e.Dir, false); err == nil {
		var old unix.Stat_t
		if unix.Fstatat(int(f), e.Name(), &old, unix.AT_SYMLINK_NOFOLLOW) == nil {
			_ = unix.Fchownat(int(to), name, -1, int(old.Gid), unix.AT_SYMLINK_NOFOLLOW)
			_ = unix.Fchownat(int(to), name, int(old.Uid), -1, unix.AT_SYMLINK_NOFOLLOW)
		}
		f.close()
	}
	return to.chmod(name, e.mode)
}

// moveTo renames an edit's content into its folder. confirm is asked at the last moment.
func (s *staging) moveTo(f folder, e *edit, confirm func() error) error {
	rename := func(from folder, name string) error {
		if err := confirm(); err != nil {
			return err
		}
		return pathError("rename", e.Name(), unix.Renameat(int(from), name, int(f), e.Name()))
	}
	err := rename(s.dir, e.staged)
	if !errors.Is(err, unix.EXDEV) {
		return err
	}
	// The folder is another mount, so the content takes a second step, beside its place.
	defer f.remove(stagingName) //nolint:errcheck // It is there only after an error, which says more.
	if err := s.dir.copyTo(f, e.staged, stagingName, e.To); err != nil {
		return err
	}
	return rename(f, stagingName)
}
