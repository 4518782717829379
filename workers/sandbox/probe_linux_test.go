package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
)

// probe does what a shell cannot, in or out of a sandbox.
func probe(action string, args []string) error {
	switch action {
	case "send": // NETWORK ADDRESS
		conn, err := net.Dial(args[0], args[1])
		if err == nil {
			_, err = conn.Write([]byte("hello"))
		}
		return err
	case "self": // NETWORK ADDRESS: listen, connect to that, and stay until the input ends
		listener, err := net.Listen(args[0], args[1])
		if err != nil {
			return err
		}
		defer listener.Close()
		if err := probe("send", []string{args[0], listener.Addr().String()}); err != nil {
			return err
		}
		fmt.Println("listening")
		_, err = io.Copy(io.Discard, os.Stdin)
		return err
	case "greet": // ADDRESS
		listener, err := net.Listen("tcp", args[0])
		if err != nil {
			return err
		}
		fmt.Println("listening")
		conn, err := listener.Accept()
		if err == nil {
			_, err = conn.Write([]byte("hello"))
		}
		return err
	case "trace": // reads the memory map, which takes the same right as tracing
		_, err := os.ReadFile("/proc/" + args[0] + "/maps")
		return err
	case "swap-path":
		return swapPath()
	case "contend":
		return contend()
	case "unnamed-file":
		return unnamedFile()
	case "ipc": // KIND create|find
		return probeIPC(args[0], args[1] == "create")
	case "keyring": // of this process alone
		_, err := unix.AddKey("user", "probe", []byte("x"), unix.KEY_SPEC_PROCESS_KEYRING)
		return err
	case "tamper": // with the parent, if that is a helper
		return probeTamper()
	case "hold": // MIB, until killed
		size, _ := strconv.Atoi(args[0])
		if _, err := unix.Mmap(-1, 0, size<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_POPULATE); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	case "worker": // LEVEL FOLDER SCRIPT
		view := View{Level: events.Level(args[0]), Mounts: []Mount{{Path: args[1], Writable: true}}}
		c := Command{Argv: []string{"/bin/sh", "-ec", args[2]}, Env: []string{systemPath}, Dir: args[1], Stdout: os.Stdout, Stderr: os.Stderr}
		_, err := NewHelperPool(0).Run(context.Background(), view, c)
		return err
	case "landlock": // ABI FOLDER SCRIPT: the landlock level, as a kernel of that version gives it
		runtime.LockOSThread()
		abi, _ := strconv.Atoi(args[0])
		self, _ := os.Executable()
		if err := confineInPlace(&View{Mounts: []Mount{{Path: self}}}, nil, args[1], nil, abi); err != nil {
			return err
		}
		return syscall.Exec("/bin/sh", []string{"sh", "-ec", args[2]}, os.Environ())
	case "without-landlock": // PROGRAM ARG...
		runtime.LockOSThread()
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return err
		}
		if err := installFilter([]rule{{call: unix.SYS_LANDLOCK_CREATE_RULESET, errno: unix.ENOSYS}}); err != nil {
			return err
		}
		return syscall.Exec(args[0], args, os.Environ())
	}
	return fmt.Errorf("no probe %q", action)
}

func probeIPC(kind string, create bool) error {
	const key = 0x72636c6b
	var ipcFlags, openFlags uintptr = 0o600, unix.O_RDWR
	if create {
		ipcFlags, openFlags = ipcFlags|unix.IPC_CREAT, openFlags|unix.O_CREAT
	}
	var errno unix.Errno
	switch kind {
	case "shm":
		_, _, errno = unix.Syscall(unix.SYS_SHMGET, key, 4096, ipcFlags)
	case "sem":
		_, _, errno = unix.Syscall(unix.SYS_SEMGET, key, 1, ipcFlags)
	case "msg":
		_, _, errno = unix.Syscall(unix.SYS_MSGGET, key, ipcFlags, 0)
	case "mq":
		name := []byte("probe\x00")
		_, _, errno = unix.Syscall6(unix.SYS_MQ_OPEN, uintptr(unsafe.Pointer(&name[0])), openFlags, 0o600, 0, 0, 0)
	}
	if errno != 0 {
		return errno
	}
	return nil
}

// probeTamper fails if anything that it tries on the helper's threads works.
func probeTamper() error {
	if os.Getppid() != 1 || exists("/proc/1") {
		return errors.New("the parent is not a hidden helper")
	}
	for thread := 1; thread < os.Getpid(); thread++ {
		if unix.Tgkill(1, thread, 0) != nil {
			continue
		}
		for signal := unix.Signal(1); signal <= 64; signal++ {
			_ = unix.Tgkill(1, thread, signal)
		}
		var firstCore unix.CPUSet
		firstCore.Set(0)
		for what, err := range map[string]error{
			"limits":   unix.Prlimit(thread, unix.RLIMIT_NOFILE, &unix.Rlimit{}, nil),
			"priority": unix.Setpriority(unix.PRIO_PROCESS, thread, 19),
			"affinity": unix.SchedSetaffinity(thread, &firstCore),
			"tracing":  unix.PtraceSeize(thread),
		} {
			if err == nil {
				return fmt.Errorf("thread %d allows %s", thread, what)
			}
		}
	}
	return nil
}
