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

	"github.com/runclerk/runclerk/events/tree"
)

// A caller is a task's thread that waits in a system call. Its methods in this file look up paths
// as that thread would. Each path is read once and then held by descriptor, so the task cannot
// change what it means between the verdict and the act.
//
// Whatever they cannot look up is errPass: the kernel then gives the usual error.
type caller struct {
	*broker
	notice *notice
	held   []int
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
	text, _, ended := bytes.Cut(c.read(address, c.buffer[:]), []byte{0})
	if !ended {
		return "", errPass
	}
	return string(text), nil
}

// status returns a field of the caller's /proc/PID/status.
func (c *caller) status(field string, base int) (int, error) {
	_, rest, _ := bytes.Cut(readProc(int(c.notice.thread), "status", c.buffer[:]), []byte("\n"+field+":\t"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	number, err := strconv.ParseInt(string(value), base, 32)
	return int(number), err
}

// adoptUmask must come before anything is created.
func (c *caller) adoptUmask() error {
	mask, err := c.status("Umask", 8)
	if err == nil {
		unix.Umask(mask)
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
	process, err := c.hold(unix.PidfdOpen(pid, 0))
	if err != nil {
		return -1, err
	}
	return c.hold(unix.PidfdGetfd(process, number, 0))
}

// start returns the file from which a path is looked up, and the rest of the path. That is empty if
// the path was a link to an open file, as /dev/fd/3 is. These links are followed only here, since
// the kernel would take /proc/self for the helper, whose descriptors lead out of the room.
func (c *caller) start(folder int, name string) (fd int, rest string, err error) {
	if !path.IsAbs(name) {
		fd, err = c.descriptor(folder)
		return fd, name, err
	}
	if number, isLink := strings.CutPrefix(name, "/dev/fd/"); isLink {
		name = "/proc/self/fd/" + number
	}
	link := c.procLink.FindStringSubmatch(name)
	if link == nil {
		fd, err = c.hold(unix.Open(c.proc("root"), unix.O_PATH|unix.O_CLOEXEC, 0))
		return fd, "." + name, err
	}
	process, entry, number, rest := link[1], link[2], link[3], link[4]
	switch own := strings.HasSuffix(process, "self"); {
	case own && number != "":
		n, _ := strconv.Atoi(number) // The pattern admits only short numbers.
		fd, err = c.descriptor(n)
	case own:
		fd, err = c.hold(unix.Open(c.proc(entry), unix.O_PATH|unix.O_CLOEXEC, 0))
	default:
		fd, err = c.otherProcess(process, entry)
	}
	if rest != "" {
		rest = "." + rest
	}
	return fd, rest, err
}

// procLinkPattern splits a path into a process, one of its links, that link's descriptor, and the rest.
const procLinkPattern = `(?s)^/proc/(self|thread-self|\d+)/(cwd|root|fd/(\d{1,9}))(/.*)?$`

// otherProcess follows a link in /proc/PID, unless that is one of the helper's threads.
func (c *caller) otherProcess(pid, link string) (int, error) {
	folder, err := c.hold(unix.Open("/proc/"+pid, unix.O_PATH|unix.O_CLOEXEC, 0))
	if err != nil {
		return -1, err
	}
	if err := unix.Faccessat(folder, "task/1", unix.F_OK, 0); !errors.Is(err, unix.ENOENT) {
		return -1, errPass
	}
	return c.hold(unix.Openat(folder, link, unix.O_PATH|unix.O_CLOEXEC, 0))
}

// place looks up all of a path but its last name.
func (c *caller) place(p pathArgument) (place, error) {
	name, err := c.text(p.address)
	if err != nil {
		return place{}, err
	}
	from, rest, err := c.start(p.folder, name)
	if err != nil {
		return place{}, errPass
	}
	return c.placeFrom(from, rest)
}

func (c *caller) placeFrom(folder int, name string) (place, error) {
	parent, last := path.Split(strings.TrimRight(name, "/"))
	if last == "" {
		return place{}, errPass
	}
	if parent != "" {
		var err error
		folder, err = c.hold(lookUp(folder, parent, unix.O_DIRECTORY, unix.RESOLVE_NO_MAGICLINKS))
		if err != nil {
			return place{}, errPass
		}
	}
	folderPath, err := c.pathOf(folder)
	return place{folder, name[len(parent):], path.Join(folderPath, last)}, err
}

// pathOf returns the path of an open file. For a folder too deep to have one, it gives that of the
// nearest parent that does, with a stand-in for the rest. It passes on all that is no ordinary file.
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
	if err != nil || c.buffer[0] != '/' || tree.Within("/proc", string(c.buffer[:n])) {
		return "", errPass
	}
	return string(c.buffer[:n]) + deep, nil
}

// find looks up a whole path. If nothing is there, the file is nil and the place says where it would be.
func (c *caller) find(folder int, name string, follow bool) (*file, place, error) {
	const maxSymlinks = 40
	for range maxSymlinks {
		from, rest, err := c.start(folder, name)
		if err != nil {
			return nil, place{}, errPass
		}
		if rest == "" && (follow || name == "") {
			f, err := c.describe(from, "")
			return f, place{}, err
		}
		where, err := c.placeFrom(from, rest)
		if err != nil {
			return nil, where, err
		}
		f, err := c.fileAt(where)
		if f == nil || f.kind() != unix.S_IFLNK || !follow {
			return f, where, err
		}
		n, err := unix.Readlinkat(f.fd, "", c.buffer[:])
		if err != nil {
			return nil, where, errPass
		}
		folder, name = atWorkingDirectory, string(c.buffer[:n])
		if !path.IsAbs(name) {
			name = path.Dir(where.path) + "/" + name
		}
	}
	return nil, place{}, errPass
}

// fileAt returns nil where there is no file. It does not follow a symlink.
func (c *caller) fileAt(where place) (*file, error) {
	fd, err := c.hold(lookUp(where.folder, where.name, unix.O_NOFOLLOW, unix.RESOLVE_NO_SYMLINKS))
	if errors.Is(err, unix.ENOENT) {
		return nil, nil
	}
	if err != nil {
		return nil, errPass
	}
	return c.describe(fd, where.path)
}

// describe looks the path up if it is not known.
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
