package sandbox

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// unavailable explains why this machine cannot provide a level.
func unavailable(level events.Level, cause error) error {
	if level != events.SandboxFull {
		return wire.Errorf(wire.NoSandbox, "cannot start a task at sandbox level %q: %v", level, cause)
	}
	return wire.Errorf(wire.NoSandbox, "the sandbox cannot start (%v). %s. "+
		`Otherwise a person can choose the weaker sandbox = "landlock" for this machine: `+"`runclerk doctor` says how", cause, namespaceRemedy())
}

func namespaceRemedy() string {
	switch {
	case !kernelAtLeast(5, 12):
		return "It needs Linux 5.12 or later"
	case sysctl("user/max_user_namespaces") == "0":
		return "User namespaces are switched off: run `sudo sysctl user.max_user_namespaces=15000`"
	case sysctl("kernel/unprivileged_userns_clone") == "0":
		return "User namespaces are reserved for root: run `sudo sysctl kernel.unprivileged_userns_clone=1`"
	case exists("/.dockerenv") || exists("/run/.containerenv"):
		return "It needs user namespaces, which containers block by default: start this one with " +
			"`--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
	case sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor restricts user namespaces: install the profile that `runclerk doctor` prints"
	}
	return "It needs user namespaces: check that no security module, seccomp filter or outer sandbox blocks them"
}

// Gaps lists what a level leaves unprotected on this machine's kernel, a sentence each.
func Gaps(level events.Level) []string {
	list := gaps(level, landlockABI())
	if level != events.SandboxFull {
		return list
	}
	if folders := ownedSoftware(); len(folders) > 0 {
		list = append(list, "A task can read root's private files in "+strings.Join(folders, ", ")+
			", where no ID-mapped mount can be made. Run runclerk as an ordinary user.")
	}
	return list
}

func gaps(level events.Level, abi int) []string {
	var list []string
	add := func(applies bool, gap string) {
		if applies {
			list = append(list, gap)
		}
	}
	switch level {
	case events.SandboxFull:
		add(abi < abiUnixSockets, "A task can connect to a host's unix socket that lies in a folder it is shown.")
		add(abi < abiRefer, "A task can write to a host's named pipe that lies in a folder it is shown.")
		add(abi < abiRefer || listenerTaken(), "A task can create hooks, settings of editors and agent clients, and files that define tasks. "+
			"Refusing that takes Linux 5.19 with Landlock, and no seccomp listener around runclerk.")
	case events.SandboxLandlock:
		add(true, "A task can write .git, its task files and anything else inside a writable folder.")
		add(true, "A task can see which files and processes exist, and change the mode and times of the user's files.")
		add(true, "A task with network access can reach any host on the port numbers of its proxy and forwards.")
		add(true, "A task cannot use /tmp, shared memory or terminals, nor run a server unless it is granted a port.")
		add(abi < abiRefer, "A task cannot rename or link a file into another folder, which breaks some builds.")
		add(abi < abiTruncate, "A task can truncate the user's files.")
		add(abi < abiTCP, "A task with network access is refused.")
		add(abi < abiScopes, "A task can signal the user's other processes.")
		add(abi < abiUnixSockets, "A task cannot use unix sockets, and one that is granted a socket is refused.")
	default:
		add(true, "A task can do whatever the user can.")
	}
	return list
}

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + name) // a setting that this kernel lacks reads as empty
	return strings.TrimSpace(string(value))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func kernelAtLeast(major, minor int) bool {
	var name unix.Utsname
	var haveMajor, haveMinor int
	if unix.Uname(&name) != nil {
		return false
	}
	_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &haveMajor, &haveMinor)
	return err == nil && (haveMajor > major || haveMajor == major && haveMinor >= minor)
}
