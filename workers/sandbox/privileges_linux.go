package sandbox

import (
	"cmp"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// What root needs in order to work in another user's project.
	fileOverride = 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER
	// What a room's thread keeps so that it can wipe, measure and kill. Tasks inherit none of it. Since it holds more
	// than they do, they also cannot change its priority or affinity, which later tasks would inherit.
	supervision = fileOverride | 1<<unix.CAP_KILL | 1<<unix.CAP_SYS_PTRACE

	secureNoRoot = 1<<0 | 1<<1 // SECBIT_NOROOT and its lock: uid 0 gains nothing by exec
)

// helperCapabilities are those that an ordinary user's helper carries into its user namespace.
func helperCapabilities() []uintptr {
	return []uintptr{
		unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_KILL, unix.CAP_SYS_PTRACE,
		unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP,
	}
}

// needsFileOverride reports whether we are root and the view has a folder that only its owner,
// another user, could use as the view says.
func needsFileOverride(v *View) bool {
	if os.Geteuid() != 0 {
		return false
	}
	for _, m := range v.Mounts {
		var st unix.Stat_t
		if unix.Lstat(m.source(), &st) == nil && st.Uid != 0 && (m.Writable || st.Mode&unix.S_IROTH == 0) {
			return true
		}
	}
	return false
}

// dropPrivilegesInRoom makes whatever this thread executes start with no capability, or with
// fileOverride alone.
func dropPrivilegesInRoom(override bool) error {
	var passed uint32
	if override {
		passed = fileOverride
	}
	if err := unix.Prctl(unix.PR_SET_SECUREBITS, secureNoRoot, 0, 0, 0); err != nil {
		return err
	}
	for capability := range uintptr(64) {
		if uint64(passed)&(1<<capability) != 0 {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // past the last one
		} else if err != nil {
			return err
		}
	}
	// The ambient set shrinks with the inheritable one.
	if err := setCapabilities(supervision, passed); err != nil {
		return err
	}
	for capability := range uintptr(32) {
		if passed&(1<<capability) != 0 {
			if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, capability, 0, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropPrivilegesInPlace does the same with no user namespace, where we may have nothing to drop.
func dropPrivilegesInPlace(override bool) error {
	if override && setCapabilities(fileOverride, 0) == nil {
		return nil
	}
	return setCapabilities(0, 0)
}

// setCapabilities sets the calling thread's capabilities, and forbids gaining any by exec.
func setCapabilities(held, inheritable uint32) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	sets := [2]unix.CapUserData{{Effective: held, Permitted: held, Inheritable: inheritable}}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
}

// rights are those of the keeper's and the broker's threads. Each method acts on the calling thread.
type rights struct {
	override bool // tasks have fileOverride
}

// enter gives the thread a room's mounts, an umask of its own, and a task's rights to files.
func (r rights) enter(namespace int) error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	if err := unix.Setns(namespace, unix.CLONE_NEWNS); err != nil {
		return err
	}
	return r.setPrivileged(false)
}

// setPrivileged switches between a task's rights to files, and all that the keeper needs.
func (r rights) setPrivileged(on bool) error {
	const all = supervision | 1<<unix.CAP_SYS_ADMIN
	effective := uint32(all &^ fileOverride &^ (1 << unix.CAP_SYS_ADMIN))
	if on {
		effective = all
	} else if r.override {
		effective |= fileOverride
	}
	sets := [2]unix.CapUserData{{Effective: effective, Permitted: all}}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
}

func (r rights) privileged(f func()) {
	err := r.setPrivileged(true)
	f()
	if err := cmp.Or(err, r.setPrivileged(false)); err != nil {
		panic(err) // It worked at the start, and the broker must not go on with more rights than a task.
	}
}
