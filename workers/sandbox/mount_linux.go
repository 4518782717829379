package sandbox

import (
	"errors"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	readOnly  = unix.MOUNT_ATTR_RDONLY
	noDevices = unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOSUID
)

// newFilesystem returns a mount that is attached nowhere yet. Options alternate names and values.
func newFilesystem(kind string, attributes int, options ...string) (int, error) {
	config, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer closeAll(config)
	for option := range slices.Chunk(options, 2) {
		if err := unix.FsconfigSetString(config, option[0], option[1]); err != nil {
			return -1, err
		}
	}
	if err := unix.FsconfigCreate(config); err != nil {
		return -1, err
	}
	return unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, attributes)
}

// cloneMount returns a bind mount of source and all below it, attached nowhere yet.
func cloneMount(source int, attributes uint64) (int, error) {
	fd, err := unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return -1, err
	}
	if err := restrict(fd, attributes, unix.AT_RECURSIVE); err != nil {
		closeAll(fd)
		return -1, err
	}
	return fd, nil
}

func restrict(mount int, attributes uint64, flags uint) error {
	return unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH|flags, &unix.MountAttr{Attr_set: attributes})
}

func attach(mount, point int) error {
	return unix.MoveMount(mount, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

func attachAtNewFolder(mount, parent int, name string) error {
	point, err := makeFolder(parent, name)
	if err != nil {
		return err
	}
	defer closeAll(point)
	return attach(mount, point)
}

// openPath fails with ELOOP if any element of path is a symlink.
func openPath(dir int, path string) (int, error) {
	return lookUp(dir, path, 0, unix.RESOLVE_NO_SYMLINKS)
}

// lookUp returns an O_PATH descriptor, without waiting for a room's broker.
func lookUp(dir int, path string, flags, resolve uint64) (int, error) {
	name, err := unix.BytePtrFromString(path)
	if err != nil {
		return -1, err
	}
	how := unix.OpenHow{Flags: flags | unix.O_PATH | unix.O_CLOEXEC, Resolve: resolve}
	fd, _, errno := unix.Syscall6(unix.SYS_OPENAT2, uintptr(dir), uintptr(unsafe.Pointer(name)), uintptr(unsafe.Pointer(&how)), unix.SizeofOpenHow, 0, unbrokered)
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}

func makeFolder(parent int, name string) (int, error) { return openOrCreate(parent, name, true, false) }

// openOrCreate opens a folder or file, and makes it if it is missing. With replace, it also removes
// what is in the way, so that one task cannot keep all later ones from starting.
func openOrCreate(parent int, name string, folder, replace bool) (int, error) {
	fd, err := openPath(parent, name)
	switch {
	case err == nil && (!replace || folder == (fileType(fd) == unix.S_IFDIR)):
		return fd, nil
	case err == nil:
		closeAll(fd)
		flags := unix.AT_REMOVEDIR
		if folder {
			flags = 0
		}
		err = unix.Unlinkat(parent, name, flags)
	case replace && errors.Is(err, unix.ELOOP):
		err = unix.Unlinkat(parent, name, 0)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return -1, err
	}
	if folder {
		err = unix.Mkdirat(parent, name, 0o755)
	} else {
		err = unix.Mknodat(parent, name, unix.S_IFREG|0o644, 0)
	}
	if err != nil && !errors.Is(err, unix.EEXIST) { // Another helper may have just made it.
		return -1, err
	}
	return openPath(parent, name)
}

// fileType returns the S_IFMT bits, or zero if they cannot be read.
func fileType(fd int) uint32 {
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil {
		return 0
	}
	return st.Mode & unix.S_IFMT
}

func isMissing(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }
