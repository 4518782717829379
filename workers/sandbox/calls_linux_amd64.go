package sandbox

import "golang.org/x/sys/unix"

// olderFileCalls are the forms with no folder argument, which newer architectures lack.
func olderFileCalls() map[uint32]fileCall {
	return map[uint32]fileCall{
		unix.SYS_OPEN: {when: []condition{isNot(1, 0).masked(writingFlags)}, serve: func(c *caller, a args) (int, error) {
			return c.open(here(a[0]), int(a[1]), uint32(a[2]))
		}},
		unix.SYS_CREAT: {serve: func(c *caller, a args) (int, error) {
			return c.open(here(a[0]), unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, uint32(a[1]))
		}},
		unix.SYS_MKDIR:   plain(func(c *caller, a args) error { return c.mkdir(here(a[0]), uint32(a[1])) }),
		unix.SYS_MKNOD:   exclusive(func(c *caller, a args) error { return c.mknod(here(a[0]), uint32(a[1]), int(a[2])) }),
		unix.SYS_SYMLINK: plain(func(c *caller, a args) error { return c.symlink(a[0], here(a[1])) }),
		unix.SYS_UNLINK:  plain(func(c *caller, a args) error { return c.unlink(here(a[0]), 0) }),
		unix.SYS_RMDIR:   plain(func(c *caller, a args) error { return c.unlink(here(a[0]), unix.AT_REMOVEDIR) }),
		unix.SYS_LINK:    plain(func(c *caller, a args) error { return c.link(here(a[0]), here(a[1]), 0) }),
		unix.SYS_RENAME:  exclusive(func(c *caller, a args) error { return c.rename(here(a[0]), here(a[1]), 0) }),
	}
}
