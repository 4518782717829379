package sandbox

import (
	"maps"

	"golang.org/x/sys/unix"
)

// args are a system call's arguments.
type args = [6]uint64

// A fileCall is a system call that may change files, and how the broker serves it.
type fileCall struct {
	when  []condition // suspend the call only if these hold; nil for always
	serve func(c *caller, a args) (result int, err error)
	alone bool // no other call is served meanwhile
}

// writingFlags are the flags of open that can change a file.
const writingFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC

// unbrokered marks the helper's own lookups, so that they do not wait for the broker. It goes in the unused last
// argument of openat2. A task gains nothing by passing it, since Landlock still checks the call.
const unbrokered = 0x72756e63

// fileCalls returns every call that Landlock would refuse because tasks have no right to write.
func fileCalls() map[uint32]fileCall {
	calls := map[uint32]fileCall{
		unix.SYS_OPENAT: {when: []condition{isNot(2, 0).masked(writingFlags)}, serve: func(c *caller, a args) (int, error) {
			return c.open(at(a[0], a[1]), int(a[2]), uint32(a[3]))
		}},
		unix.SYS_OPENAT2: {when: []condition{isNot(5, unbrokered)}, serve: func(c *caller, a args) (int, error) {
			return c.openHow(at(a[0], a[1]), a[2])
		}},
		unix.SYS_TRUNCATE:  plain(func(c *caller, a args) error { return c.truncate(here(a[0]), int64(a[1])) }),
		unix.SYS_MKDIRAT:   plain(func(c *caller, a args) error { return c.mkdir(at(a[0], a[1]), uint32(a[2])) }),
		unix.SYS_MKNODAT:   exclusive(func(c *caller, a args) error { return c.mknod(at(a[0], a[1]), uint32(a[2]), int(a[3])) }),
		unix.SYS_SYMLINKAT: plain(func(c *caller, a args) error { return c.symlink(a[0], at(a[1], a[2])) }),
		unix.SYS_UNLINKAT:  plain(func(c *caller, a args) error { return c.unlink(at(a[0], a[1]), int(a[2])) }),
		unix.SYS_LINKAT:    plain(func(c *caller, a args) error { return c.link(at(a[0], a[1]), at(a[2], a[3]), int(a[4])) }),
		unix.SYS_RENAMEAT:  exclusive(func(c *caller, a args) error { return c.rename(at(a[0], a[1]), at(a[2], a[3]), 0) }),
		unix.SYS_RENAMEAT2: exclusive(func(c *caller, a args) error { return c.rename(at(a[0], a[1]), at(a[2], a[3]), uint(a[4])) }),
	}
	maps.Copy(calls, olderFileCalls())
	return calls
}

// plain describes a call that is always suspended, and that returns zero on success.
func plain(serve func(*caller, args) error) fileCall {
	return fileCall{serve: func(c *caller, a args) (int, error) { return 0, serve(c, a) }}
}

// exclusive is like plain, but no other call is served meanwhile. It is for calls that can change the verdict on
// others, by moving a folder or creating a named pipe.
func exclusive(serve func(*caller, args) error) fileCall {
	call := plain(serve)
	call.alone = true
	return call
}

// A pathArgument is a path in the caller's memory, and its descriptor of the folder to start from.
type pathArgument struct {
	folder  int
	address uint64
}

func at(folder, address uint64) pathArgument { return pathArgument{int(int32(folder)), address} }
func here(address uint64) pathArgument       { return pathArgument{atWorkingDirectory, address} }
