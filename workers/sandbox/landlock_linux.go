package sandbox

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/workers/files"
)

// The versions of Landlock that brought what we use.
const (
	abiRefer       = 2 // Linux 5.19
	abiTruncate    = 3 // 6.2
	abiTCP         = 4 // 6.7
	abiScopes      = 6 // 6.12
	abiUnixSockets = 9
)

const (
	listAccess = unix.LANDLOCK_ACCESS_FS_READ_DIR
	readAccess = listAccess | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_EXECUTE
	// No folder gets this right, so a host's socket in one stays closed. A task's own sockets need no rule.
	socketAccess = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	deviceAccess = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	fileAccess   = deviceAccess | socketAccess | unix.LANDLOCK_ACCESS_FS_EXECUTE // all that applies to a file
	firstAccess  = unix.LANDLOCK_ACCESS_FS_REFER - 1                             // all that version 1 has
	writeAccess  = firstAccess | unix.LANDLOCK_ACCESS_FS_REFER | unix.LANDLOCK_ACCESS_FS_TRUNCATE

	ruleNetPort = 2
)

// landlockABI returns zero where there is no Landlock.
func landlockABI() int {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(abi)
}

// A ruleset collects rules for one thread, and keeps the first error for enforce to return.
// go-landlock would restrict every thread of the helper.
type ruleset struct {
	fd      int
	handled uint64
	err     error
}

func newRuleset(abi int, attr unix.LandlockRulesetAttr) *ruleset {
	attr.Handled_access_fs = firstAccess
	for since, access := range map[int]uint64{
		abiRefer: unix.LANDLOCK_ACCESS_FS_REFER, abiTruncate: unix.LANDLOCK_ACCESS_FS_TRUNCATE, abiUnixSockets: socketAccess,
	} {
		if abi >= since {
			attr.Handled_access_fs |= access
		}
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	r := &ruleset{fd: int(fd), handled: attr.Handled_access_fs}
	r.note(errno)
	return r
}

func (r *ruleset) note(errno unix.Errno) {
	if errno != 0 && r.err == nil {
		r.err = errno
	}
}

// allow grants access to path and all below it. It grants nothing through a symlink, or where
// nothing exists.
func (r *ruleset) allow(path string, access uint64) {
	fd, err := openPath(atWorkingDirectory, path)
	if err != nil {
		return
	}
	defer closeAll(fd)
	access &= r.handled
	if fileType(fd) != unix.S_IFDIR {
		access &= fileAccess
	}
	if access != 0 {
		rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
		_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(r.fd), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
		r.note(errno)
	}
}

// allowExcept grants access to path, except for the hidden paths below it. Landlock has no rule that denies, so it
// grants the other entries one by one.
func (r *ruleset) allowExcept(path string, access uint64, hidden []string) {
	var inside []string
	for _, h := range hidden {
		if files.Within(path, h) {
			inside = append(inside, h)
		}
	}
	if len(inside) == 0 {
		r.allow(path, access)
	} else if !slices.Contains(inside, path) {
		r.allow(path, listAccess)
		names, _ := namesIn(path) // what cannot be listed is not granted
		for _, name := range names {
			r.allowExcept(filepath.Join(path, name), access, inside)
		}
	}
}

func (r *ruleset) allowPorts(ports []uint16, access uint64) {
	for _, port := range ports {
		rule := [2]uint64{access, uint64(port)}
		_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(r.fd), ruleNetPort, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
		r.note(errno)
	}
}

func (r *ruleset) enforce() error {
	defer closeAll(r.fd)
	if r.err == nil {
		_, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(r.fd), 0, 0)
		r.note(errno)
	}
	return r.err
}

func landlockRoom(writable, sockets []string, brokered bool, abi int) error {
	r := newRuleset(abi, unix.LandlockRulesetAttr{})
	r.allow("/", readAccess)
	r.allow("/dev", deviceAccess)
	access := uint64(writeAccess)
	if brokered {
		access = unix.LANDLOCK_ACCESS_FS_MAKE_SOCK // Only the task can bind its socket, and no tool reads one as a file.
	}
	for _, path := range writable {
		r.allow(path, access)
	}
	r.allow(queuesFolder, writeAccess) // mq_open is not brokered
	for _, path := range sockets {
		r.allow(path, socketAccess)
	}
	return r.enforce()
}

// confineInPlace confines the calling thread at the landlock level. It refuses a grant if this kernel could give it
// only along with much more access.
func confineInPlace(v *View, private []string, temp string, connect []uint16, abi int) error {
	tcp := len(connect)+len(v.Ports) > 0
	switch {
	case abi == 0:
		return unavailableError{errors.New("this kernel has no Landlock: it needs Linux 5.13 or later, with landlock in the lsm= boot option")}
	case tcp && abi < abiTCP:
		return unavailableError{errors.New("network access at this level needs Linux 6.7 or later")}
	case len(v.Sockets) > 0 && abi < abiUnixSockets:
		return unavailableError{fmt.Errorf("granting a socket at this level needs Landlock version %d, and this kernel has %d", abiUnixSockets, abi)}
	}
	var attr unix.LandlockRulesetAttr
	if abi >= abiTCP {
		attr.Handled_access_net = unix.LANDLOCK_ACCESS_NET_BIND_TCP | unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
	}
	if abi >= abiScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	r := newRuleset(abi, attr)
	r.allowView(v, private)
	r.allow(temp, writeAccess)
	r.allowPorts(connect, unix.LANDLOCK_ACCESS_NET_CONNECT_TCP)
	r.allowPorts(v.Ports, attr.Handled_access_net)
	if err := dropPrivilegesInPlace(needsFileOverride(v)); err != nil {
		closeAll(r.fd)
		return unavailableError{fmt.Errorf("drop capabilities: %w", err)}
	}
	if err := r.enforce(); err != nil {
		return unavailableError{fmt.Errorf("apply Landlock: %w", err)}
	}
	return installFilter(inPlaceRules(tcp, len(v.Ports) > 0, abi))
}

func (r *ruleset) allowView(v *View, private []string) {
	hidden := slices.Concat(v.Hide, private)
	for _, path := range SystemFolders() {
		r.allowExcept(path, readAccess, hidden)
	}
	r.allow("/proc", readAccess) // Landlock itself keeps other processes' memory and environment closed
	for _, path := range devices() {
		r.allow(path, deviceAccess)
	}
	for _, m := range v.Mounts {
		access := uint64(readAccess)
		if m.Writable {
			access = writeAccess
		}
		r.allowExcept(m.source(), access, v.Hide)
	}
	for _, pin := range v.Pins {
		if !slices.ContainsFunc(v.Mounts, func(m Mount) bool { return files.Within(m.source(), pin.Path) }) {
			r.allow(pin.Path, readAccess&fileAccess)
		}
	}
	for _, path := range v.Sockets {
		r.allow(path, socketAccess)
	}
}
