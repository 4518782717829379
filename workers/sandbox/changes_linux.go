package sandbox

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/workers/files"
)

// This file carries out each kind of call for a [caller].

func (c *caller) open(p pathArgument, flags int, mode uint32) (int, error) {
	fd, err := c.openHere(p, flags, mode)
	if err != nil {
		return 0, err
	}
	return c.listener.addDescriptor(c.notice, fd, flags&unix.O_CLOEXEC != 0)
}

// openHere opens a file for the caller, and keeps the descriptor.
func (c *caller) openHere(p pathArgument, flags int, mode uint32) (int, error) {
	name, err := c.text(p.address)
	if err != nil || name == "/dev/null" || flags&unix.O_PATH != 0 {
		return -1, errPass
	}
	creates := flags&unix.O_CREAT != 0
	if creates && flags&unix.O_EXCL != 0 {
		where, err := c.placeOf(p.folder, name)
		if err != nil {
			return -1, err
		}
		return c.create(where, flags, mode)
	}
	f, where, err := c.find(p.folder, name, flags&unix.O_NOFOLLOW == 0)
	switch {
	case err != nil:
		return -1, err
	case f == nil && creates:
		fd, err := c.create(where, flags, mode)
		if errors.Is(err, unix.EEXIST) {
			err = errAgain // Someone else has just made it.
		}
		return fd, err
	case f == nil:
		return -1, unix.ENOENT
	case flags&unix.O_TMPFILE == unix.O_TMPFILE:
		if err := c.adoptUmask(); err != nil {
			return -1, err
		}
		return c.hold(unix.Openat(f.fd, ".", flags|unix.O_CLOEXEC, mode))
	case f.kind() == unix.S_IFREG && flags&writingFlags == unix.O_CREAT: // It only reads, as flock does.
		return c.reopen(f, flags, nil)
	case f.kind() == unix.S_IFREG:
		return c.reopen(f, flags, c.toJudgeInWrite(f))
	case f.kind() == unix.S_IFSOCK:
		return -1, unix.ENXIO
	case f.kind() == unix.S_IFIFO:
		return c.openPipe(f, flags)
	}
	return -1, errPass
}

func (c *caller) create(where place, flags int, mode uint32) (fd int, err error) {
	err = c.make(MakeFile, where, func() (err error) {
		fd, err = c.hold(unix.Openat(where.folder, where.name, flags|unix.O_EXCL|unix.O_CLOEXEC, mode))
		return err
	})
	return fd, err
}

func (c *caller) toJudgeInWrite(f *file) []Change {
	switch f.stat.Nlink {
	case 0:
		return nil
	case 1:
		return c.screener.toJudge(Modify, f.path)
	}
	return c.screener.toJudge(WriteLinked, f.path)
}

func (c *caller) openPipe(f *file, flags int) (int, error) {
	var mount unix.Statfs_t
	if unix.Fstatfs(f.fd, &mount) != nil || mount.Flags&unix.ST_RDONLY != 0 || flags&unix.O_ACCMODE == unix.O_RDONLY {
		return -1, errPass
	}
	var changes []Change
	if !c.pipes[inodeOf(&f.stat)] {
		changes = c.screener.toJudge(WritePipe, f.path)
	}
	return c.reopen(f, flags, changes)
}

// reopen opens an existing file. Where open would block, for a pipe's reader or a lease's holder, it returns
// errBlocked.
func (c *caller) reopen(f *file, flags int, changes []Change) (fd int, err error) {
	err = c.ifAllowed(changes, func() (err error) {
		const lookup = unix.O_CREAT | unix.O_EXCL | unix.O_NOFOLLOW
		fd, err = c.hold(unix.Openat(c.descriptors, strconv.Itoa(f.fd), flags&^lookup|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
		return err
	})
	switch {
	case flags&unix.O_NONBLOCK != 0:
	case errors.Is(err, unix.ENXIO), errors.Is(err, unix.EWOULDBLOCK):
		err = errBlocked
	case err == nil:
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags)
	}
	return fd, err
}

// openHow serves openat2, whose flags lie in memory where the filter cannot see them.
func (c *caller) openHow(p pathArgument, address uint64) (int, error) {
	var how unix.OpenHow
	_, err := binary.Decode(c.read(address, c.buffer[:unix.SizeofOpenHow]), binary.NativeEndian, &how)
	switch {
	case err != nil || how.Flags&writingFlags == 0:
		return 0, errPass
	case how.Resolve&unix.RESOLVE_IN_ROOT != 0:
		return 0, unix.ENOSYS // Programs then fall back, as on a kernel that lacks the call.
	case how.Resolve != 0:
		if err := c.checkRestrictions(p, how); err != nil {
			return 0, err
		}
	}
	return c.open(p, int(how.Flags), uint32(how.Mode))
}

// checkRestrictions returns the error for a path that openat2's resolve flags forbid.
func (c *caller) checkRestrictions(p pathArgument, how unix.OpenHow) error {
	name, err := c.text(p.address)
	if err != nil {
		return err
	}
	folder, err := c.descriptor(p.folder)
	if err != nil {
		return errPass
	}
	_, err = c.hold(lookUp(folder, name, how.Flags&unix.O_NOFOLLOW, how.Resolve|unix.RESOLVE_NO_MAGICLINKS))
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

func (c *caller) truncate(p pathArgument, size int64) error {
	name, err := c.text(p.address)
	if err != nil || size < 0 {
		return errPass
	}
	f, err := c.existing(p.folder, name, true)
	if err != nil {
		return err
	}
	if f.kind() != unix.S_IFREG {
		return errPass
	}
	fd, err := c.reopen(f, unix.O_WRONLY, c.toJudgeInWrite(f))
	if err != nil {
		return err
	}
	return unix.Ftruncate(fd, size)
}

func (c *caller) existing(descriptor int, name string, follow bool) (*file, error) {
	f, _, err := c.find(descriptor, name, follow)
	if err == nil && f == nil {
		err = unix.ENOENT
	}
	return f, err
}

// ifAllowed calls act unless the judge refuses the changes. Asking the judge updates the guard's state, so it first
// restarts the call with the exclusive lock.
func (c *caller) ifAllowed(changes []Change, act func() error) error {
	switch {
	case len(changes) == 0:
		return act()
	case c.gate != nil && !slices.ContainsFunc(changes, c.screener.alwaysJudged) && c.gate.enter():
		defer c.gate.leave()
		return act()
	case !c.mayAsk:
		return errAgain
	}
	return c.screener.ifAllowed(question{Command: markOf(int(c.notice.thread)), Changes: changes}, act)
}

// make creates a file, folder or symlink. If the name is taken, as often with mkdir -p, it fails without asking the
// judge.
func (c *caller) make(kind ChangeKind, where place, act func() error, also ...Change) error {
	changes := append(c.screener.toJudge(kind, where.path), also...)
	if len(changes) > 0 && files.StampInMount(where.folder, where.name) != (files.Stamp{}) {
		return unix.EEXIST
	}
	if err := c.adoptUmask(); err != nil {
		return err
	}
	return c.ifAllowed(changes, act)
}

func (c *caller) mkdir(p pathArgument, mode uint32) error {
	where, err := c.place(p)
	if err != nil {
		return err
	}
	return c.make(MakeFolder, where, func() error { return unix.Mkdirat(where.folder, where.name, mode) })
}

func (c *caller) mknod(p pathArgument, mode uint32, device int) error {
	where, err := c.place(p)
	if err != nil {
		return err
	}
	if err := c.make(MakeFile, where, func() error { return unix.Mknodat(where.folder, where.name, mode, device) }); err != nil {
		return err
	}
	if f, _ := c.fileAt(where); f != nil && f.kind() == unix.S_IFIFO {
		c.pipes[inodeOf(&f.stat)] = true
	}
	return nil
}

func (c *caller) symlink(targetAddress uint64, p pathArgument) error {
	target, err := c.text(targetAddress)
	if err != nil {
		return err
	}
	where, err := c.place(p)
	if err != nil {
		return err
	}
	return c.make(MakeSymlink, where, func() error { return unix.Symlinkat(target, where.folder, where.name) })
}

// link makes a hard link. That counts as a change to the old file too, which could be written through its new name.
func (c *caller) link(from, to pathArgument, flags int) error {
	name, err := c.text(from.address)
	if err != nil || flags&^(unix.AT_EMPTY_PATH|unix.AT_SYMLINK_FOLLOW) != 0 {
		return errPass
	}
	var old *file
	if name == "" && flags&unix.AT_EMPTY_PATH != 0 {
		old, err = c.openFile(from.folder)
	} else {
		old, err = c.existing(from.folder, name, flags&unix.AT_SYMLINK_FOLLOW != 0)
	}
	if err != nil {
		return err
	}
	where, err := c.place(to)
	if err != nil {
		return err
	}
	if files.StampInMount(old.fd, "").ID.Mount != files.StampInMount(where.folder, "").ID.Mount {
		return errPass // The kernel refuses a link across mounts, and programs then copy the file.
	}
	return c.make(kindOf(old.kind()), where, func() error {
		return unix.Linkat(c.descriptors, strconv.Itoa(old.fd), where.folder, where.name, unix.AT_SYMLINK_FOLLOW)
	}, c.screener.toJudge(Modify, old.path)...)
}

func (c *caller) unlink(p pathArgument, flags int) error {
	where, err := c.place(p)
	if err != nil {
		return err
	}
	changes := c.screener.toJudge(Modify, where.path)
	if len(changes) > 0 && files.StampInMount(where.folder, where.name) == (files.Stamp{}) {
		return unix.ENOENT
	}
	return c.ifAllowed(changes, func() error { return unix.Unlinkat(where.folder, where.name, flags) })
}

func (c *caller) rename(from, to pathArgument, flags uint) error {
	source, err := c.place(from)
	if err != nil {
		return err
	}
	target, err := c.place(to)
	if err != nil {
		return err
	}
	changes, err := c.toJudgeInMove(source, target)
	if err == nil && flags&unix.RENAME_EXCHANGE != 0 {
		var back []Change
		back, err = c.toJudgeInMove(target, source)
		changes = slices.Concat(changes, back)
	}
	if err != nil {
		return err
	}
	return c.ifAllowed(changes, func() error {
		return unix.Renameat2(source.folder, source.name, target.folder, target.name, flags)
	})
}

func (c *caller) toJudgeInMove(from, to place) (changes []Change, err error) {
	f, err := c.fileAt(from)
	if err != nil || f == nil {
		return nil, cmp.Or(err, error(unix.ENOENT))
	}
	look := func() { changes, err = c.screener.toJudgeInMove(from.path, to.path, f.kind(), ownPath(f.fd)) }
	look()
	if errors.Is(err, unix.EACCES) {
		c.rights.privileged(look) // A folder that cannot be listed can still be moved.
	}
	return changes, err
}
