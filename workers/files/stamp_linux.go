package files

import (
	"time"

	"golang.org/x/sys/unix"
)

// StampInMount returns the ID and the ctime of a path below an open folder, or of the descriptor
// itself if the path is empty. The same file has another ID in another mount. It follows no symlink
// at the path's end, and starts no automount.
func StampInMount(dir int, path string) Stamp {
	var st unix.Statx_t
	const fields = unix.STATX_INO | unix.STATX_MNT_ID | unix.STATX_BTIME | unix.STATX_CTIME
	if unix.Statx(dir, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH|unix.AT_NO_AUTOMOUNT, fields, &st) != nil {
		return Stamp{}
	}
	return Stamp{ID: FileID{Inode: st.Ino, Mount: st.Mnt_id, Born: nanoseconds(st.Btime)}, Changed: nanoseconds(st.Ctime)}
}

func nanoseconds(t unix.StatxTimestamp) int64 { return t.Sec*int64(time.Second) + int64(t.Nsec) }
