package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// scratch is the state that a task can leave in a room, besides the host's files. It need not cover processes, which
// processTree kills; keyrings, which seccomp denies; or closed connections, which leave no trace on our loopback.
type scratch struct {
	folders []scratchFolder // all of one tmpfs, so that they share the limit
	empty   unix.Statfs_t   // of that tmpfs, before any task
	queues  bool            // /dev/mqueue is mounted
	noQueue unix.Stat_t
}

type scratchFolder struct {
	path string
	keep []string // mount points
}

const (
	scratchMode  = 0o1777
	queuesFolder = "/dev/mqueue"
)

// record notes how things are before the first task.
func (s *scratch) record(folders []string) error {
	for _, path := range folders {
		keep, err := namesIn(path)
		if err == nil {
			err = unix.Statfs(path, &s.empty)
		}
		if err != nil {
			return err
		}
		s.folders = append(s.folders, scratchFolder{path, keep})
	}
	if s.queues {
		return unix.Stat(queuesFolder, &s.noQueue)
	}
	return nil
}

// full reports whether the tmpfs has too little left for an ordinary write.
func (s *scratch) full() bool {
	var now unix.Statfs_t
	return len(s.folders) > 0 && unix.Statfs(s.folders[0].path, &now) == nil &&
		(now.Bfree <= now.Blocks/256 || now.Ffree == 0)
}

// wipe removes the files that a task left, and reports whether the room is then clean.
func (s *scratch) wipe(k *keeper) bool {
	if !s.unused() {
		k.do(s.removeFiles)
		if !s.unused() {
			return false
		}
	}
	for _, folder := range s.folders {
		if !plainFolder(folder.path, new(unix.Stat_t)) {
			return false
		}
	}
	var queues unix.Stat_t
	if s.queues && (!plainFolder(queuesFolder, &queues) || queues.Size != s.noQueue.Size) {
		return false
	}
	return !systemVObjects()
}

// removeFiles ignores errors, since wipe checks the result.
func (s *scratch) removeFiles() {
	for _, folder := range s.folders {
		names, _ := namesIn(folder.path)
		for _, name := range names {
			if !slices.Contains(folder.keep, name) {
				_ = os.RemoveAll(filepath.Join(folder.path, name))
			}
		}
	}
}

func (s *scratch) unused() bool {
	var now unix.Statfs_t
	return len(s.folders) == 0 ||
		unix.Statfs(s.folders[0].path, &now) == nil && now.Ffree == s.empty.Ffree && now.Bfree == s.empty.Bfree
}

// plainFolder reports whether a folder has its original mode, and no extended attribute but a security label.
func plainFolder(path string, st *unix.Stat_t) bool {
	var names [len("security.selinux\x00")]byte
	n, err := unix.Listxattr(path, names[:])
	bare := errors.Is(err, unix.ENOTSUP) || err == nil && (n == 0 || string(names[:n]) == "security.selinux\x00")
	return bare && unix.Stat(path, st) == nil && st.Mode&0o7777 == scratchMode
}

// systemVObjects reports whether the IPC namespace holds any segment, semaphore or queue.
func systemVObjects() bool {
	const shmInfo, semInfo, msgInfo = 14, 19, 12
	const usedIDs, semusz, msgpool = 0, 7, 0 // where each answer has its count
	var shm, sem, msg [32]int32
	// A kernel without System V IPC leaves the counts at zero.
	_, _, _ = unix.RawSyscall(unix.SYS_SHMCTL, 0, shmInfo, uintptr(unsafe.Pointer(&shm)))
	_, _, _ = unix.RawSyscall6(unix.SYS_SEMCTL, 0, 0, semInfo, uintptr(unsafe.Pointer(&sem)), 0, 0)
	_, _, _ = unix.RawSyscall(unix.SYS_MSGCTL, 0, msgInfo, uintptr(unsafe.Pointer(&msg)))
	return shm[usedIDs] != 0 || sem[semusz] != 0 || msg[msgpool] != 0
}
