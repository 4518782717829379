package sandbox

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// A rule fails a system call with errno if all its conditions hold. With no errno, it suspends the call and notifies
// the filter's listener.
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
		// A task must not change the helper's limits, which the next task inherits.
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
	// A task that could mount, in a nested namespace, could rename the files that our mounts protect.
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
		rules = append(rules, deny(unix.SYS_LISTEN)) // Without a bind, listen takes a port that Landlock never checks.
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

// compile returns the filter's program. It kills programs of another architecture, whose calls have other numbers.
func compile(rules []rule, arch uint32) []bpf.Instruction {
	const x32Calls = 1 << 30
	program := []bpf.Instruction{
		load(archOffset),
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: arch, SkipTrue: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
		load(callOffset),
		bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: x32Calls, SkipFalse: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
	}
	for _, r := range rules {
		program = append(program, r.compile()...)
	}
	return append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW})
}

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

// compile puts each test before the rest of the rule, which it skips if it fails.
func (r rule) compile() []bpf.Instruction {
	verdict := bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(r.errno)}
	if r.errno == 0 {
		verdict.Val = unix.SECCOMP_RET_USER_NOTIF
	}
	rest := []bpf.Instruction{verdict}
	for _, c := range slices.Backward(r.when) {
		test := bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: c.value, SkipFalse: uint8(len(rest))}
		if c.equal {
			test.Cond = bpf.JumpEqual
		}
		rest = append([]bpf.Instruction{load(c.offset), bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: c.mask}, test}, rest...)
	}
	isCall := bpf.JumpIf{Cond: bpf.JumpEqual, Val: r.call, SkipFalse: uint8(len(rest))}
	return append([]bpf.Instruction{load(callOffset), isCall}, rest...)
}

// installFilter applies rules to the calling thread alone.
func installFilter(rules []rule) error {
	_, err := installWithFlags(rules, 0)
	return err
}

// listenerFlags need Linux 5.19. Without the second, a signal could make a call happen twice.
const listenerFlags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV

// installBrokerFilter suspends the calling thread's changes to files. It also fails under an outer sandbox that has a
// listener of its own, since there can only be one.
func installBrokerFilter() (listener, error) {
	var rules []rule
	for number, call := range fileCalls() {
		rules = append(rules, rule{call: number, when: call.when})
	}
	fd, err := installWithFlags(rules, listenerFlags)
	return listener(fd), err
}

// listenerTaken reports whether an outer sandbox already has a seccomp listener. It tries to install one on a
// disposable thread.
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
	program, err := bpf.Assemble(compile(rules, arch))
	if err != nil {
		return -1, fmt.Errorf("assemble the seccomp filter: %w", err)
	}
	// A RawInstruction is the kernel's struct sock_filter.
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: (*unix.SockFilter)(unsafe.Pointer(&program[0]))}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return -1, unavailableError{fmt.Errorf("install the seccomp filter: %w", errno)}
	}
	return int(fd), nil
}
