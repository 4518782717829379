package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/workers/files"
)

// A layer is a mount in a room. Its kind says whether a mount point may be created in it.
type layer struct {
	kind     layerKind
	writable bool
	system   bool
}

type layerKind int

const (
	skeletonLayer layerKind = iota // ours, and read-only once built
	scratchLayer                   // ours, and writable by the task
	hostLayer                      // the host's at its own path: nothing is ever created in it
	movedLayer                     // a Source shown at another path
)

// A builder assembles a room's root. Tasks have written to the folders that it works in, so it
// follows no symlink, and mounts by descriptor.
type builder struct {
	room    *room
	view    *View
	commons *commons // nil outside a session

	root      int
	layers    map[string]layer
	skeletons []int
	held      []int // to close at the end

	// The backstage is a folder that /proc covers. It holds mounts that no task should reach.
	backstage int
	files     int // holds the copies that are mounted as pins
	temp      int // the folders behind /tmp and /dev/shm
	anchorTop int
	anchored  map[string]bool

	mounted           map[string]files.FileID
	writable, sockets []string
}

func (b *builder) hold(fd int) int {
	b.held = append(b.held, fd)
	return fd
}

func (b *builder) close() { closeAll(b.held...) }

func (b *builder) build(private []string) error {
	if err := b.begin(); err != nil {
		return unavailableError{fmt.Errorf("mount the root: %w", err)}
	}
	for _, it := range plan(b.view, private) {
		var err error
		switch it.kind {
		case builtinItem:
			if err := b.addBuiltin(it.path); err != nil {
				return unavailableError{fmt.Errorf("mount %s: %w", it.path, err)}
			}
		case systemItem, mountItem, socketItem:
			err = b.addHost(it)
		case pinItem:
			err = b.addPin(it.pin)
			if isMissing(err) || errors.Is(err, unix.ELOOP) {
				err = MissingPinError{it.path}
			}
		case privateItem, hiddenItem:
			err = b.hide(it)
		}
		if errors.Is(err, unix.ELOOP) {
			err = errors.New("it is or lies behind a symbolic link")
		}
		if err != nil {
			return fmt.Errorf("set up %s in the sandbox: %w", it.path, err)
		}
	}
	if err := b.finish(); err != nil {
		return unavailableError{fmt.Errorf("enter the root: %w", err)}
	}
	return nil
}

// begin mounts the new root over the old one. Absolute paths keep leading to the host until finish.
func (b *builder) begin() (err error) {
	b.layers, b.anchored, b.mounted = map[string]layer{"/": {}}, map[string]bool{}, map[string]files.FileID{}
	if b.root, err = b.newSkeleton(); err != nil {
		return err
	}
	if err := unix.MoveMount(b.root, "", atWorkingDirectory, "/", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return err
	}
	if b.backstage, err = makeFolder(b.root, "proc"); err != nil {
		return err
	}
	b.hold(b.backstage)
	if b.anchorTop, err = makeFolder(b.backstage, "anchors"); err != nil {
		return err
	}
	b.hold(b.anchorTop)
	if b.files, err = b.backstageTmpfs("files"); err != nil {
		return err
	}
	if b.room.pins.copies.folder, err = unix.FcntlInt(uintptr(b.files), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return err
	}
	if b.commons != nil {
		return attachAtNewFolder(b.temp, b.backstage, "temp")
	}
	b.temp, err = b.backstageTmpfs("temp", sizeOptions(b.view.Limits.TempBytes)...)
	return err
}

// sizeOptions returns the options of a tmpfs that holds at most size bytes, or any number if that is zero.
func sizeOptions(size int64) []string {
	if size <= 0 {
		return nil
	}
	const bytesPerInode, spareInodes = 1024, 1024 // empty files take memory too
	return []string{"size", strconv.FormatInt(size, 10), "nr_inodes", strconv.FormatInt(size/bytesPerInode+spareInodes, 10)}
}

// sharedFolders returns the folders in which the rooms of a session may use each other's unix sockets.
// It leaves out one that has other folders of the host's below it, since their sockets would open too.
func (b *builder) sharedFolders() []string {
	if b.commons == nil {
		return nil
	}
	own := b.commons.temp.folder
	folders := []string{"/tmp", "/dev/shm", own}
	for path, l := range b.layers {
		if path != own && (l.kind == hostLayer || l.kind == movedLayer) {
			folders = slices.DeleteFunc(folders, func(folder string) bool { return files.Within(folder, path) })
		}
	}
	return folders
}

func (b *builder) backstageTmpfs(name string, options ...string) (int, error) {
	fd, err := newFilesystem("tmpfs", noDevices, options...)
	if err != nil {
		return -1, err
	}
	return b.hold(fd), attachAtNewFolder(fd, b.backstage, name)
}

func (b *builder) newSkeleton() (int, error) {
	fd, err := newFilesystem("tmpfs", noDevices, "mode", "755")
	if err == nil {
		b.skeletons = append(b.skeletons, b.hold(fd))
	}
	return fd, err
}

func (b *builder) finish() error {
	b.linkIfFree("/var/tmp", "/tmp")
	b.linkIfFree("/var/run", "/run")
	for _, link := range b.view.Links {
		b.linkIfFree(link.Path, link.Target)
	}
	if err := b.stackAnchor(b.files); err != nil { // The last anchor needs a mount on it too.
		return err
	}
	for _, fd := range b.skeletons {
		if err := restrict(fd, readOnly, 0); err != nil {
			return err
		}
	}
	if err := unix.Fchdir(b.root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return err
	}
	for path, want := range b.mounted {
		b.room.inside.add(path, want)
	}
	for _, p := range b.room.pins.pins {
		p.shown = b.mounted[p.Path]
	}
	var scratch []string
	for path, l := range b.layers {
		if l.kind == scratchLayer {
			scratch = append(scratch, path)
		}
		if l.writable {
			b.writable = append(b.writable, path)
		}
	}
	return b.room.scratch.record(scratch)
}

// layerAt returns the deepest layer that holds path, and where that layer is mounted.
func (b *builder) layerAt(path string) (string, layer) {
	for {
		if l, ok := b.layers[path]; ok {
			return path, l
		}
		path = filepath.Dir(path)
	}
}

func (b *builder) addHost(it item) error {
	source := it.mount.source()
	sources := &b.room.host
	if it.kind == systemItem {
		source, sources = systemSource(source), &b.room.system
	}
	// Record the identity before opening, so that a race with the host counts as a change.
	sources.add(source, files.StampInMount(sources.root, source[1:]).ID)
	fd, err := openPath(atWorkingDirectory, source)
	switch {
	case isMissing(err), it.kind == systemItem && errors.Is(err, unix.EACCES):
		return nil
	case it.kind == systemItem && errors.Is(err, unix.ELOOP):
		if target, err := os.Readlink(source); err == nil {
			b.linkIfFree(source, target)
		}
		return nil
	case err != nil:
		return err
	}
	defer closeAll(fd)
	if it.kind == socketItem {
		if fileType(fd) != unix.S_IFSOCK {
			return errors.New("it is not a socket")
		}
		b.sockets = append(b.sockets, it.path)
	}
	l := layer{kind: hostLayer, writable: it.mount.Writable, system: it.kind == systemItem}
	if it.mount.source() != it.path {
		l.kind = movedLayer
	}
	attributes := uint64(noDevices)
	if files.Within("/dev", it.mount.source()) { // a device that a person granted
		attributes = unix.MOUNT_ATTR_NOSUID
	}
	if !l.writable {
		attributes |= readOnly
	}
	return b.bind(fd, attributes, it.path, l)
}

func (b *builder) addPin(pin *Pin) error {
	_, l := b.layerAt(pin.Path)
	held, err := openPath(b.root, pin.Path[1:])
	if err == nil {
		defer closeAll(held)
		if fileType(held) != unix.S_IFREG {
			err = MissingPinError{pin.Path}
		}
	}
	if err != nil && l.kind == hostLayer {
		return err
	}
	if err != nil || l.kind != hostLayer && l.kind != movedLayer {
		return b.addFile(pin.Path, pin.Content, pin.mode())
	}
	mount, reusable, err := b.room.pins.mountOver(pin, held)
	if err != nil {
		return err
	}
	defer closeAll(mount)
	b.room.singleUse = b.room.singleUse || !reusable && l.kind == hostLayer
	return b.place(mount, pin.Path, layer{})
}

func (b *builder) addFile(path string, content []byte, mode uint32) error {
	mount, err := b.room.pins.copies.mount(content, mode, nil)
	if err != nil {
		return err
	}
	defer closeAll(mount)
	return b.place(mount, path, layer{})
}

// hide covers a path with an empty folder or file, if the room shows the host's there.
func (b *builder) hide(it item) error {
	if _, l := b.layerAt(it.path); l.kind != hostLayer || it.kind == privateItem && !l.system {
		return nil
	}
	fd, err := openPath(b.root, it.path[1:])
	if isMissing(err) || errors.Is(err, unix.EACCES) {
		b.mounted[it.path] = files.FileID{}
		return nil
	}
	if err != nil {
		return err
	}
	defer closeAll(fd)
	if fileType(fd) != unix.S_IFDIR {
		return b.addFile(it.path, nil, 0)
	}
	return b.addSkeleton(it.path)
}

func (b *builder) addSkeleton(path string) error {
	fd, err := b.newSkeleton()
	if err != nil {
		return err
	}
	return b.place(fd, path, layer{})
}

func (b *builder) bind(source int, attributes uint64, path string, l layer) error {
	fd, err := cloneMount(source, attributes)
	if err != nil {
		return err
	}
	defer closeAll(fd)
	return b.place(fd, path, l)
}

// place attaches a mount at path.
func (b *builder) place(mount int, path string, l layer) error {
	point, err := b.mountPoint(path, fileType(mount) == unix.S_IFDIR)
	if err != nil {
		return err
	}
	defer closeAll(point)
	if err := attach(mount, point); err != nil {
		return err
	}
	_, under := b.layerAt(path)
	if _, watched := b.mounted[path]; watched || under.kind == hostLayer || under.kind == movedLayer {
		b.mounted[path] = files.StampInMount(mount, "").ID
	}
	b.layers[path] = l
	return nil
}

// mountPoint opens path in the new root, and creates it if the layer allows that. It also keeps tasks from renaming the
// folders that lead there.
func (b *builder) mountPoint(path string, folder bool) (int, error) {
	base, l := b.layerAt(path)
	names := strings.FieldsFunc(path[len(base):], func(r rune) bool { return r == '/' })
	if l.kind == scratchLayer && len(names) > 1 {
		// The folders that lead to a project under /tmp are read-only, as they are elsewhere.
		if err := b.addSkeleton(filepath.Join(base, names[0])); err != nil {
			return -1, err
		}
		return b.mountPoint(path, folder)
	}
	fd, err := openPath(b.root, "."+base)
	for i := 0; i < len(names) && err == nil; i++ {
		parent, last := fd, i == len(names)-1
		if l.kind == hostLayer || l.kind == movedLayer && !l.writable {
			fd, err = openPath(parent, names[i])
		} else {
			fd, err = openOrCreate(parent, names[i], folder || !last, l.kind == movedLayer)
		}
		closeAll(parent)
		if l.system && i > 0 && errors.Is(err, unix.EACCES) {
			// Tasks may not read the folder, so replace it with one that holds only the path to this mount.
			if err := b.addSkeleton(base); err != nil {
				return -1, err
			}
			return b.mountPoint(path, folder)
		}
		base = filepath.Join(base, names[i])
		if err == nil && !last && l.writable && !b.anchored[base] {
			b.anchored[base] = true
			if err = b.stackAnchor(fd); err != nil {
				closeAll(fd)
			}
		}
	}
	return fd, err
}

// stackAnchor makes a folder impossible to rename or remove. The kernel refuses both for a folder that is a mount point
// anywhere in the namespace. So we stack bind mounts of such folders backstage, each as the mount point of the next.
// Binding a folder onto itself would also work, but then files could not be moved into it.
func (b *builder) stackAnchor(folder int) error {
	fd, err := cloneMount(folder, readOnly|noDevices)
	if err != nil {
		return err
	}
	defer closeAll(fd)
	if err := attach(fd, b.anchorTop); err != nil {
		return err
	}
	return unix.Dup3(fd, b.anchorTop, unix.O_CLOEXEC)
}

// linkIfFree makes a symlink in the skeleton, unless the view has put something there.
func (b *builder) linkIfFree(path, target string) {
	if _, l := b.layerAt(path); l.kind != skeletonLayer {
		return
	}
	if parent, err := b.mountPoint(filepath.Dir(path), true); err == nil {
		_ = unix.Symlinkat(target, parent, filepath.Base(path))
		closeAll(parent)
	}
}
