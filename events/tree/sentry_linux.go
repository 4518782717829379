package tree

import (
	"bytes"
	"encoding/binary"
	"errors"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A Sentry tells in one system call that none of many files was touched. It uses inotify directly,
// since the answer must cover every write that has already returned, and a library that delivers
// events on a channel cannot say when there are none left.
//
// A nil Sentry is never quiet, so that its user falls back on looking at each file.
type Sentry struct {
	fd      int
	folders map[int32]string
	watched map[string]bool // the files, and the folders on the way to them
	blind   bool            // a folder was replaced, so its files are no longer watched
}

// maxSentryFolders leaves most of a user's inotify watches to their editor.
const maxSentryFolders = 20_000

// NewSentry watches files, named relative to root. It returns nil if it cannot watch them all, or
// if the file system may change without this kernel knowing.
func NewSentry(root string, files []string) *Sentry {
	var fs unix.Statfs_t
	if unix.Statfs(root, &fs) != nil {
		return nil
	}
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC:
	default:
		return nil
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	s := &Sentry{fd: fd, folders: map[int32]string{}, watched: map[string]bool{}}
	const changes = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
	for _, file := range files {
		s.watched[file] = true
		for dir := path.Dir(file); !s.watched[dir]; dir = path.Dir(dir) {
			s.watched[dir] = true
			wd, err := unix.InotifyAddWatch(fd, filepath.Join(root, dir), changes|unix.IN_ONLYDIR)
			if err != nil || len(s.folders) >= maxSentryFolders {
				s.Close()
				return nil
			}
			s.folders[int32(wd)] = dir
		}
	}
	return s
}

// Quiet reports whether no watched file was touched since the last call.
func (s *Sentry) Quiet() bool {
	if s == nil {
		return false
	}
	quiet := true
	var buf [4096]byte
	for {
		n, err := unix.Read(s.fd, buf[:])
		if err != nil {
			return quiet && !s.blind && errors.Is(err, unix.EAGAIN)
		}
		for rest := buf[:n]; len(rest) >= unix.SizeofInotifyEvent; {
			wd, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(rest[12:]))
			touched := s.watched[path.Join(s.folders[wd], string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")))]
			replaced := touched && mask&unix.IN_ISDIR != 0 && mask&unix.IN_ATTRIB == 0
			s.blind = s.blind || replaced || mask&(unix.IN_IGNORED|unix.IN_Q_OVERFLOW) != 0
			quiet, rest = quiet && !touched, rest[end:]
		}
	}
}

// Close ends the watching.
func (s *Sentry) Close() {
	if s != nil {
		unix.Close(s.fd)
	}
}
