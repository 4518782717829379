package files

import (
	"time"

	"golang.org/x/sys/unix"
)

// A Stamp stands for one version of a file or folder, so that a change can be noticed without
// reading it. The zero Stamp is a missing file. Compare only stamps that were made in the same way,
// since not every way fills in every field.
type Stamp struct {
	ID       FileID
	Mode     uint32
	Size     int64
	Modified int64 // the mtime, in Unix nanoseconds
	Changed  int64 // the ctime, which no program can set back
}

// A FileID tells one file from any other. The zero FileID is a missing file.
type FileID struct {
	Inode uint64
	// Only StampInMount fills these in.
	Mount uint64
	Born  int64 // tells apart two files that had the same inode number in turn
}

// NewStamp returns the stamp of a file that the caller has already looked up.
func NewStamp(st *unix.Stat_t) Stamp {
	return Stamp{
		ID:       FileID{Inode: st.Ino},
		Mode:     uint32(st.Mode), //nolint:unconvert // Mode is 16 bits on macOS.
		Size:     st.Size,
		Modified: st.Mtim.Nano(),
		Changed:  st.Ctim.Nano(),
	}
}

// stampOf returns the stamp of what a path leads to.
func stampOf(path string) Stamp { return stampAt(path, false) }

// stampAt is stampOf, but with link set it describes a symlink itself.
func stampAt(path string, link bool) Stamp {
	var st unix.Stat_t
	flags := 0
	if link {
		flags = unix.AT_SYMLINK_NOFOLLOW
	}
	if unix.Fstatat(unix.AT_FDCWD, path, &st, flags) != nil {
		return Stamp{}
	}
	return NewStamp(&st)
}

// Settled reports whether any write from now on is sure to change the stamp. File times are coarse,
// so a file that has just changed could change again and keep its time. That lasts for a tick of
// the kernel's clock, or for two seconds where times are whole seconds.
func (s Stamp) Settled(now time.Time) bool {
	tick := 20 * time.Millisecond
	if s.Changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return now.Sub(time.Unix(0, s.Changed)) >= tick
}

// racy reports whether the file could still change and keep this stamp.
func (s Stamp) racy() bool { return !s.Settled(time.Now()) }

func (s Stamp) isDir() bool { return s.Mode&unix.S_IFMT == unix.S_IFDIR }
