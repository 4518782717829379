package sandbox

import (
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Root's tasks own the system's files, and the software folders are too large to search for private
// ones. So root's rooms show those folders through mounts on which no file has an owner, and only
// what anyone may read can be read. Only the machine's real root can make such an ID-mapped mount.
// The worker makes them, in a mount namespace that the helper inherits.

// disownedStore is where a helper finds those mounts. Rooms have no use for the host's terminals.
const disownedStore = "/dev/pts"

func softwareFolders() []string { return []string{"/bin", "/lib", "/lib64", "/opt", "/sbin", "/usr"} }

// noOwners returns a user namespace in which only nobody has an id. It lasts as long as the worker.
var noOwners = sync.OnceValues(func() (*os.File, error) {
	onlyNobody := []syscall.SysProcIDMap{{ContainerID: 65534, HostID: 65534, Size: 1}}
	h, err := spawnHelper(plainHelper, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER, UidMappings: onlyNobody, GidMappings: onlyNobody})
	if err != nil {
		return nil, err
	}
	defer func() { go h.stop() }()
	return os.Open("/proc/" + strconv.Itoa(h.process.Process.Pid) + "/ns/user")
})

// disown returns a mount of a folder on which no file has an owner, attached nowhere yet.
func disown(folder string) (int, error) {
	fd, err := openPath(atWorkingDirectory, folder)
	if err != nil {
		return -1, err
	}
	defer closeAll(fd)
	mount, err := cloneMount(fd, readOnly)
	if err != nil {
		return -1, err
	}
	namespace, err := noOwners()
	if err == nil {
		mapping := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(namespace.Fd())}
		err = unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &mapping)
	}
	if err != nil {
		closeAll(mount)
		return -1, err
	}
	return mount, nil
}

// ownedSoftware returns the software folders in which root's tasks can read root's private files.
func ownedSoftware() (folders []string) {
	if os.Geteuid() != 0 {
		return nil
	}
	for _, folder := range softwareFolders() {
		mount, err := disown(folder)
		closeAll(mount)
		if info, statErr := os.Lstat(folder); err != nil && statErr == nil && info.IsDir() {
			folders = append(folders, folder)
		}
	}
	return folders
}

// startFullHelper starts a helper for the full level. For root, it first disowns as many software folders as it can.
func startFullHelper() (h *helper, err error) {
	if os.Geteuid() != 0 {
		return startHelper(true)
	}
	onDisposableThread(func() {
		storeDisowned()
		h, err = startHelper(true)
	})
	return h, err
}

// storeDisowned moves the calling thread to a new mount namespace, and fills disownedStore there. If a folder cannot be
// disowned, rooms show it unchanged and Gaps reports it.
func storeDisowned() {
	if unix.Unshare(unix.CLONE_NEWNS) != nil || unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") != nil ||
		unix.Mount("tmpfs", disownedStore, "tmpfs", 0, "mode=755") != nil {
		return
	}
	store, err := openPath(atWorkingDirectory, disownedStore)
	if err != nil {
		return
	}
	defer closeAll(store)
	for _, folder := range softwareFolders() {
		mount, err := disown(folder)
		if err == nil && attachAtNewFolder(mount, store, filepath.Base(folder)) != nil {
			_ = unix.Unlinkat(store, filepath.Base(folder), unix.AT_REMOVEDIR) // It may not have been made.
		}
		closeAll(mount)
	}
}

// systemSource returns where a helper finds a system folder.
func systemSource(folder string) string {
	if stored := disownedStore + folder; os.Geteuid() == 0 && exists(stored) {
		return stored
	}
	return folder
}
