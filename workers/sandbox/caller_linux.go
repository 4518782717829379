package sandbox

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/workers/files"
)

// A caller is a task's thread that waits in a system call. Its methods in this file look up paths as that thread would.
// Each path is read once and then held by descriptor, so the task cannot redirect it between the verdict and the
// change.
//
// A lookup's error is returned to the task. If we passed the call to the kernel instead, the file might exist by then,
// and Landlock would refuse access to it. So errPass is only for cases that no concurrent call can change: a bad
// address, a bad descriptor, or a special file.
type caller struct {
	*broker
	notice   *notice
	buffer   *[unix.PathMax]byte // of the thread that serves it
	mayAsk   bool                // it may wait for the judge, and no other call is served meanwhile
	held     []int
	symlinks int // followed so far
}

// A place is a name in a folder, where a file may or may not be.
type place struct {
	folder int
	name   string // keeps its trailing slash, which the kernel gives a meaning
	path   string // in the room, free of symlinks
}

// A file is an existing one, held by an O_PATH descriptor.
type file struct {
	fd   int
	path string
	stat unix.Stat_t
}

func (f *file) kind() uint32 { return f.stat.Mode & unix.S_IFMT }

func (c *caller) hold(fd int, err error) (int, error) {
	if err == nil {
		c.held = append(c.held, fd)
	}
	return fd, err
}

func (c *caller) proc(name string) string {
	return "/proc/" + strconv.Itoa(int(c.notice.thread)) + "/" + name
}

// read copies from the caller's memory, up to the first page that is not mapped.
func (c *caller) read(address uint64, into []byte) []byte {
	local := unix.Iovec{Base: &into[0]}
	local.SetLen(len(into))
	remote := unix.RemoteIovec{Base: uintptr(address), Len: len(into)}
	n, _ := unix.ProcessVMReadv(int(c.notice.thread), []unix.Iovec{local}, []unix.RemoteIovec{remote}, 0)
	return into[:max(n, 0)]
}

func (c *caller) text(address uint64) (string, error) {
	const usualLength = 256 // Each page that is read has its cost.
	for _, length := range [...]int{usualLength, len(c.buffer)} {
		if text, _, ended := bytes.Cut(c.read(address, c.buffer[:length]), []byte{0}); ended {
			return string(text), nil
		}
	}
	return "", errPass
}

// status returns a field of the caller's /proc/PID/status.
func (c *caller) status(field string, base int) (uint64, error) {
	return statusField(c.readStatus(), field, base)
}

// readStatus reads /proc/PID/status, or returns nil if the caller has exited. We parse it ourselves because package
// procfs omits the umask and the signals.
func (c *caller) readStatus() []byte {
	fd, err := unix.Open(c.proc("status"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer closeAll(fd)
	n, _ := unix.Read(fd, c.buffer[:])
	return c.buffer[:max(n, 0)]
}

func statusField(status []byte, field string, base int) (uint64, error) {
	_, rest, _ := bytes.Cut(status, []byte("\n"+field+":\t"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return strconv.ParseUint(string(value), base, 64)
}

// signalled reports whether the caller has a pending signal that it does not block.
func (c *caller) signalled() bool {
	status := c.readStatus()
	field := func(name string, base int) uint64 {
		value, _ := statusField(status, name, base) // A thread that has gone has no signals.
		return value
	}
	pending := field("SigPnd", 16)
	if field("Tgid", 10) == uint64(c.notice.thread) { // The kernel gives a process's signals to its first thread.
		pending |= field("ShdPnd", 16)
	}
	return pending&^field("SigBlk", 16) != 0
}

// adoptUmask gives this thread the caller's umask. Call it before creating a file.
func (c *caller) adoptUmask() error {
	mask, err := c.status("Umask", 8)
	if err == nil {
		unix.Umask(int(mask))
	}
	return err
}

// descriptor returns what one of the caller's descriptors refers to.
func (c *caller) descriptor(number int) (int, error) {
	link := "cwd"
	if number != atWorkingDirectory {
		link = "fd/" + strconv.Itoa(number)
	}
	fd, err := c.hold(unix.Open(c.proc(link), unix.O_PATH|unix.O_CLOEXEC, 0))
	if !errors.Is(err, unix.EACCES) {
		return fd, err
	}
	// A process that is not dumpable keeps that folder of /proc closed.
	pid, err := c.status("Tgid", 10)
	if err != nil {
		return -1, err
	}
	process, err := c.hold(unix.PidfdOpen(int(pid), 0))
	if err != nil {
		return -1, err
	}
	return c.hold(unix.PidfdGetfd(process, number, 0))
}

// start returns the folder from which a path is looked up, and the path from there.
func (c *caller) start(descriptor int, name string) (folder int, rest string, err error) {
	if path.IsAbs(name) {
		return c.fromRoot(name)
	}
	if folder, err = c.descriptor(descriptor); err != nil {
		return -1, "", errPass
	}
	return folder, name, nil
}

func (c *caller) fromRoot(absolute string) (root int, name string, err error) {
	if root, err = c.hold(unix.Open(c.proc("root"), unix.O_PATH|unix.O_CLOEXEC, 0)); err != nil {
		return -1, "", errPass
	}
	return root, strings.TrimLeft(absolute, "/"), nil
}

// place looks up all of a path but its last name.
func (c *caller) place(p pathArgument) (place, error) {
	name, err := c.text(p.address)
	if err != nil {
		return place{}, err
	}
	return c.placeOf(p.folder, name)
}

func (c *caller) placeOf(descriptor int, name string) (place, error) {
	folder, name, err := c.start(descriptor, name)
	if err != nil {
		return place{}, err
	}
	return c.placeFrom(folder, name)
}

func (c *caller) placeFrom(folder int, name string) (place, error) {
	parent, last := path.Split(strings.TrimRight(name, "/"))
	if last == "" {
		return place{}, errPass
	}
	if parent != "" {
		var err error
		if folder, err = c.folderAt(folder, parent); err != nil {
			return place{}, err
		}
	}
	folderPath, err := c.pathOf(folder)
	return place{folder, name[len(parent):], path.Join(folderPath, last)}, err
}

// folderAt opens a folder. It follows symlinks itself, because the kernel would resolve /proc/self to the helper.
func (c *caller) folderAt(from int, name string) (int, error) {
	fd, err := c.hold(lookUp(from, name, unix.O_DIRECTORY, unix.RESOLVE_NO_SYMLINKS))
	if !errors.Is(err, unix.ELOOP) {
		return fd, err
	}
	f, _, err := c.findFrom(from, strings.TrimRight(name, "/"), true)
	switch {
	case err != nil:
		return -1, err
	case f == nil:
		return -1, unix.ENOENT
	}
	return f.fd, nil
}

// pathOf returns the path of an open file. If the path is too long for the kernel to report, it returns that of the
// nearest parent that fits, followed by "/...". For a file with no path, such as a socket, it returns errPass.
func (c *caller) pathOf(fd int) (string, error) {
	n, err := unix.Readlinkat(c.descriptors, strconv.Itoa(fd), c.buffer[:])
	deep := ""
	for errors.Is(err, unix.ENAMETOOLONG) {
		deep = "/..."
		fd, err = c.hold(unix.Openat(fd, "..", unix.O_PATH|unix.O_CLOEXEC, 0))
		if err == nil {
			n, err = unix.Readlinkat(c.descriptors, strconv.Itoa(fd), c.buffer[:])
		}
	}
	if err != nil || c.buffer[0] != '/' {
		return "", errPass
	}
	return string(c.buffer[:n]) + deep, nil
}

// find looks up a whole path. If nothing is there, the file is nil and the place says where it would be.
func (c *caller) find(descriptor int, name string, follow bool) (*file, place, error) {
	folder, name, err := c.start(descriptor, name)
	if err != nil {
		return nil, place{}, err
	}
	f, where, err := c.findFrom(folder, name, follow)
	if f != nil && files.Within("/proc", f.path) {
		return nil, where, errPass // The helper may do more there than a task.
	}
	return f, where, err
}

func (c *caller) findFrom(folder int, name string, follow bool) (*file, place, error) {
	where, err := c.placeFrom(folder, name)
	if err != nil {
		return nil, where, err
	}
	wantsFolder := strings.HasSuffix(name, "/")
	follow = follow || wantsFolder
	var f *file
	if number, own := strings.CutPrefix(where.path, c.proc("fd/")); own && follow {
		f, err = c.ownFile(number)
	} else {
		f, err = c.fileAt(where)
		if f != nil && f.kind() == unix.S_IFLNK && follow {
			f, where, err = c.follow(f, where)
		}
	}
	switch {
	case wantsFolder && f == nil:
		where.name += "/" // A symlink may have led to another name.
	case wantsFolder && f.kind() != unix.S_IFDIR:
		return nil, where, errPass
	}
	return f, where, err
}

// follow looks up what a symlink leads to.
func (c *caller) follow(link *file, at place) (*file, place, error) {
	const maxSymlinks = 40
	c.symlinks++
	switch process, _, inProcess := strings.Cut(strings.TrimPrefix(link.path, "/proc/"), "/"); {
	case c.symlinks > maxSymlinks:
		return nil, at, unix.ELOOP
	case link.path == "/proc/self", link.path == "/proc/thread-self":
		return c.findFrom(at.folder, strconv.Itoa(int(c.notice.thread)), false)
	case inProcess && process != "":
		f, err := c.processFile(process, at)
		return f, at, err
	}
	n, err := unix.Readlinkat(link.fd, "", c.buffer[:])
	if err != nil {
		return nil, at, err
	}
	folder, target := at.folder, string(c.buffer[:n])
	if path.IsAbs(target) {
		if folder, target, err = c.fromRoot(target); err != nil {
			return nil, at, err
		}
	}
	return c.findFrom(folder, cmp.Or(target, "."), true)
}

// ownFile returns the file behind one of the caller's descriptors.
func (c *caller) ownFile(number string) (*file, error) {
	n, err := strconv.ParseUint(number, 10, 31)
	if err != nil {
		return nil, errPass
	}
	return c.openFile(int(n))
}

func (c *caller) openFile(descriptor int) (*file, error) {
	fd, err := c.descriptor(descriptor)
	if err != nil {
		return nil, errPass
	}
	return c.describe(fd, "")
}

// processFile follows a link in /proc/PID, unless that is one of the helper's threads, whose
// descriptors lead out of the room, or a process in another room of the session.
func (c *caller) processFile(pid string, link place) (*file, error) {
	if err := unix.Access("/proc/"+pid+"/task/1", unix.F_OK); !errors.Is(err, unix.ENOENT) {
		return nil, errPass
	}
	if c.shared && !sameMounts(pid, strconv.Itoa(int(c.notice.thread))) {
		return nil, errPass
	}
	fd, err := c.hold(unix.Openat(link.folder, link.name, unix.O_PATH|unix.O_CLOEXEC, 0))
	if err != nil {
		return nil, err
	}
	return c.describe(fd, "")
}

// sameMounts reports whether two processes are in one mount namespace.
func sameMounts(pid, other string) bool {
	var a, b unix.Stat_t
	return unix.Stat("/proc/"+pid+"/ns/mnt", &a) == nil && unix.Stat("/proc/"+other+"/ns/mnt", &b) == nil && inodeOf(&a) == inodeOf(&b)
}

// fileAt returns nil where there is no file. It does not follow a symlink.
func (c *caller) fileAt(where place) (*file, error) {
	fd, err := c.hold(lookUp(where.folder, strings.TrimRight(where.name, "/"), unix.O_NOFOLLOW, unix.RESOLVE_NO_SYMLINKS))
	if errors.Is(err, unix.ENOENT) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return c.describe(fd, where.path)
}

// describe stats an open file, and looks up its path if knownPath is empty.
func (c *caller) describe(fd int, knownPath string) (*file, error) {
	f := &file{fd: fd, path: knownPath}
	var err error
	if knownPath == "" {
		f.path, err = c.pathOf(fd)
	}
	return f, cmp.Or(err, unix.Fstat(fd, &f.stat))
}

// ownPath returns a path by which the helper reaches a file that it holds.
func ownPath(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }
