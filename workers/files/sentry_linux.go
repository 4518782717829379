package files

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A sentry tells in one system call which entries of many folders were touched. It uses inotify
// directly, since the answer must cover every write that has already returned, and a library that
// delivers events on a channel cannot say when there are none left.
//
// A nil sentry knows nothing, so that its user falls back on looking at each file.
type sentry struct {
	owner    *Sentries
	watches  int       // its share of the owner's
	lastUsed time.Time // guarded by the owner's lock

	mu      sync.Mutex
	fd      int // -1 once closed
	folders map[int32]string
	watched map[string]bool
}

// watch returns a sentry for folders, named relative to root. It returns nil if there is no room
// for one, or if the file system may change without this kernel knowing.
func (all *Sentries) watch(root string, folders []string) *sentry {
	if all == nil || !isLocal(root) {
		return nil
	}
	s := &sentry{owner: all, watches: len(folders), fd: -1}
	if !all.admit(s) {
		return nil
	}
	if err := s.start(root, folders); err != nil {
		s.close()
		return nil
	}
	return s
}

func isLocal(dir string) bool {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return false
	}
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC:
		return true
	}
	return false
}

func (s *sentry) start(root string, folders []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return err
	}
	s.fd, s.folders, s.watched = fd, map[int32]string{}, map[string]bool{}
	const changes = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
	for _, dir := range folders {
		s.watched[dir] = true
		wd, err := unix.InotifyAddWatch(fd, filepath.Join(root, dir), changes|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
		switch {
		case errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR):
			// If it comes back, its parent's watch says so.
		case err != nil:
			return err
		default:
			s.folders[int32(wd)] = dir
		}
	}
	return nil
}

// touched returns the paths that were touched since the last call, and whether those are all.
// Once they are not, the sentry is of no more use.
func (s *sentry) touched() (paths []string, complete bool) {
	if s == nil {
		return nil, false
	}
	s.owner.noteUse(s)
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := map[string]bool{}
	var buf [4096]byte
	for s.fd >= 0 {
		n, err := unix.Read(s.fd, buf[:])
		if err != nil {
			return slices.Collect(maps.Keys(seen)), errors.Is(err, unix.EAGAIN)
		}
		for rest := buf[:n]; len(rest) >= unix.SizeofInotifyEvent; {
			wd, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(rest[12:]))
			name := path.Join(s.folders[wd], string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")))
			replaced := s.watched[name] && mask&unix.IN_ISDIR != 0 && mask&unix.IN_ATTRIB == 0
			if replaced || mask&(unix.IN_IGNORED|unix.IN_Q_OVERFLOW) != 0 {
				return nil, false
			}
			seen[name], rest = true, rest[end:]
		}
	}
	return nil, false
}

// close ends the watching. Both the sentry's user and its owner may call it.
func (s *sentry) close() {
	if s == nil {
		return
	}
	s.mu.Lock()
	if s.fd >= 0 {
		unix.Close(s.fd)
		s.fd = -1
	}
	s.mu.Unlock()
	s.owner.release(s)
}
