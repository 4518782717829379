package sandbox

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A rule fails a system call with errno if all its conditions hold. With no errno, it holds the
// call up for the filter's listener.
type rule struct {
	call  uint32
	errno unix.Errno
	when  []condition
}

// A condition compares 32 bits of the call's arguments, masked, with a value.
type condition struct {
	offset, mask, value uint32
	equal               bool
}

// Offsets in struct seccomp_data, on a little-endian machine.
const (
	callOffset, archOffset, argumentsOffset = 0, 4, 16

	allBits = ^uint32(0)
)

// familyIs tests the first argument of socket.
func familyIs(family uint32) condition { return condition{argumentsOffset, allBits, family, true} }

func isNot(argument, value uint32) condition {
	return condition{argumentsOffset + 8*argument, allBits, value, false}
}

func (c condition) masked(mask uint32) condition { c.mask = mask; return c }
func (c condition) highHalf() condition          { c.offset += 4; return c }

func deny(call uint32, when ...condition) rule { return rule{call, unix.EPERM, when} }

func commonRules() []rule {
	rules := []rule{
		// The helper's limits are those of the next task.
		deny(unix.SYS_PRLIMIT64, isNot(0, 0), isNot(2, 0)),
		deny(unix.SYS_PRLIMIT64, isNot(0, 0), isNot(2, 0).highHalf()),
		// Some families, such as vsock, know nothing of network namespaces.
		{unix.SYS_SOCKET, unix.EAFNOSUPPORT, []condition{
			isNot(0, unix.AF_UNIX), isNot(0, unix.AF_INET), isNot(0, unix.AF_INET6), isNot(0, unix.AF_NETLINK),
		}},
		deny(unix.SYS_SOCKETPAIR, isNot(0, unix.AF_UNIX)),
	}
	// Programs cope with a kernel that lacks these. Keyrings outlive a task, and io_uring opens
	// sockets behind this filter's back.
	for _, call := range []uint32{
		unix.SYS_ADD_KEY, unix.SYS_KEYCTL, unix.SYS_REQUEST_KEY,
		unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
	} {
		rules = append(rules, rule{call: call, errno: unix.ENOSYS})
	}
	// With mounts of its own, in a nested namespace, a task could rename what ours hold in place.
	for _, call := range []uint32{
		unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR,
		unix.SYS_MOVE_MOUNT, unix.SYS_FSOPEN, unix.SYS_FSPICK, unix.SYS_FSMOUNT, unix.SYS_MOUNT_SETATTR,
		unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
	} {
		rules = append(rules, deny(call))
	}
	return rules
}

// inPlaceRules keeps a task off the host's network and IPC wherever Landlock does not.
func inPlaceRules(tcp, listens bool, abi int) []rule {
	const typeBits = 0xf // the rest are flags
	rules := append(commonRules(),
		deny(unix.SYS_SOCKET, familyIs(unix.AF_NETLINK), isNot(2, unix.NETLINK_ROUTE)),
		// TCP Fast Open connects without connect, which is where Landlock checks.
		deny(unix.SYS_SENDTO, isNot(3, 0).masked(unix.MSG_FASTOPEN)),
		deny(unix.SYS_SENDMSG, isNot(2, 0).masked(unix.MSG_FASTOPEN)),
		deny(unix.SYS_SENDMMSG, isNot(3, 0).masked(unix.MSG_FASTOPEN)),
	)
	for _, family := range []uint32{unix.AF_INET, unix.AF_INET6} {
		if !tcp {
			rules = append(rules, deny(unix.SYS_SOCKET, familyIs(family)))
			continue
		}
		rules = append(rules,
			deny(unix.SYS_SOCKET, familyIs(family), isNot(1, unix.SOCK_STREAM).masked(typeBits)),
			deny(unix.SYS_SOCKET, familyIs(family), isNot(2, 0), isNot(2, unix.IPPROTO_TCP)))
	}
	if tcp && !listens {
		rules = append(rules, deny(unix.SYS_LISTEN)) // with no bind, it takes a port unseen by Landlock
	}
	if abi < abiUnixSockets {
		rules = append(rules, deny(unix.SYS_SOCKET, familyIs(unix.AF_UNIX)),
			// One of a pair of datagram sockets can send to any address.
			deny(unix.SYS_SOCKETPAIR, isNot(1, unix.SOCK_STREAM).masked(typeBits), isNot(1, unix.SOCK_SEQPACKET).masked(typeBits)))
	}
	for _, call := range []uint32{
		unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
		unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
	} {
		rules = append(rules, deny(call))
	}
	return rules
}

// compile kills programs of another architecture, whose calls have other numbers.
func compile(rules []rule, arch uint32) []unix.SockFilter {
	const x32Calls = 1 << 30
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	jump := func(test uint16, value uint32, ifTrue, ifFalse int) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(ifTrue), Jf: uint8(ifFalse)}
	}
	verdict := func(action uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
	}
	program := []unix.SockFilter{
		load(archOffset), jump(unix.BPF_JEQ, arch, 1, 0), verdict(unix.SECCOMP_RET_KILL_PROCESS),
		load(callOffset), jump(unix.BPF_JGE, x32Calls, 0, 1), verdict(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)),
	}
	for _, r := range rules {
		const perCondition = 3
		left := perCondition*len(r.when) + 1 // instructions to the end of this rule
		program = append(program, load(callOffset), jump(unix.BPF_JEQ, r.call, 0, left))
		for _, c := range r.when {
			left -= perCondition
			test := jump(unix.BPF_JEQ, c.value, left, 0)
			if c.equal {
				test = jump(unix.BPF_JEQ, c.value, 0, left)
			}
			program = append(program, load(c.offset), unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: c.mask}, test)
		}
		action := unix.SECCOMP_RET_ERRNO | uint32(r.errno)
		if r.errno == 0 {
			action = unix.SECCOMP_RET_USER_NOTIF
		}
		program = append(program, verdict(action))
	}
	return append(program, verdict(unix.SECCOMP_RET_ALLOW))
}

// installFilter applies rules to the calling thread alone.
func installFilter(rules []rule) error {
	_, err := installWithFlags(rules, 0)
	return err
}

// listenerFlags need Linux 5.19. Without the second, a signal could make a call happen twice.
const listenerFlags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV

// installBrokerFilter holds up the calling thread's changes to files. It also fails under an outer
// sandbox that has a listener of its own, since there can only be one.
func installBrokerFilter() (listener, error) {
	var rules []rule
	for number, call := range fileCalls() {
		rules = append(rules, rule{call: number, when: call.when})
	}
	fd, err := installWithFlags(rules, listenerFlags)
	return listener(fd), err
}

// listenerTaken reports whether an outer sandbox has one. It tries on a thread that does nothing else.
func listenerTaken() (taken bool) {
	onDisposableThread(func() {
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) // A failure shows below.
		fd, err := installWithFlags(nil, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
		taken = err != nil
		closeAll(fd)
	})
	return taken
}

func installWithFlags(rules []rule, flags uintptr) (int, error) {
	arch, ok := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !ok {
		return -1, unavailableError{fmt.Errorf("there is no seccomp filter for %s", runtime.GOARCH)}
	}
	program := compile(rules, arch)
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return -1, unavailableError{fmt.Errorf("install the seccomp filter: %w", errno)}
	}
	return int(fd), nil
}
