package sandbox

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/workers/files"
)

// devices lists the host's devices that every task may use.
func devices() []string {
	return []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
}

func (b *builder) addBuiltin(path string) error {
	switch path {
	case "/dev":
		return b.addDev()
	case "/proc":
		return b.addProc()
	}
	name := filepath.Base(path)
	fd, err := makeFolder(b.temp, name)
	if err != nil {
		return err
	}
	defer closeAll(fd)
	if err := unix.Fchmodat(b.temp, name, scratchMode, 0); err != nil {
		return err
	}
	return b.bind(fd, noDevices, path, layer{kind: scratchLayer, writable: true})
}

// addDev mounts devices read-only, which stops root's chmod but not their use.
func (b *builder) addDev() error {
	const attributes = readOnly | unix.MOUNT_ATTR_NOSUID
	for _, path := range devices() {
		fd, err := openPath(atWorkingDirectory, path)
		if isMissing(err) {
			continue
		}
		if err != nil {
			return err
		}
		if err := b.bind(b.hold(fd), attributes, path, layer{}); err != nil {
			return err
		}
	}
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx",
	} {
		b.linkIfFree("/dev/"+name, target)
	}
	terminals, err := newFilesystem("devpts", attributes, "ptmxmode", "666", "mode", "620")
	if err != nil {
		return err
	}
	if err := b.place(b.hold(terminals), "/dev/pts", layer{}); err != nil {
		return err
	}
	queues, err := newFilesystem("mqueue", noDevices)
	if errors.Is(err, unix.ENODEV) {
		return nil
	}
	if err != nil {
		return err
	}
	b.room.scratch.queues = true
	return b.place(b.hold(queues), queuesFolder, layer{writable: true})
}

// freePorts lets tasks use any port of the calling thread's network namespace, and use it again at once.
func freePorts(proc int) {
	setSysctl(proc, "net/ipv4/tcp_max_tw_buckets", "0")
	setSysctl(proc, "net/ipv4/ip_unprivileged_port_start", "0")
}

// addProc mounts a /proc that is read-only, because root owns the machine's settings there and needs no capability to
// change them. It hides the helper, except in a session: that would also hide the processes of the other rooms.
func (b *builder) addProc() error {
	hidden := "ptraceable"
	if b.commons != nil {
		hidden = "off"
	}
	proc, err := newFilesystem("proc", noDevices|unix.MOUNT_ATTR_NOEXEC, "hidepid", hidden)
	if err != nil {
		return err
	}
	b.hold(proc)
	if b.commons == nil {
		const helperThreads = 64
		capProcesses(proc, b.view.Limits.Processes, helperThreads)
		freePorts(proc)
	}
	if err := restrict(proc, readOnly, 0); err != nil {
		return err
	}
	if err := b.place(proc, "/proc", layer{}); err != nil {
		return err
	}
	secret := []string{"keys"}
	if os.Geteuid() == 0 {
		secret = append(secret, "kpagecgroup", "kpagecount", "kpageflags", "pagetypeinfo", "slabinfo", "timer_list", "vmallocinfo")
	}
	for _, name := range secret {
		if files.StampInMount(proc, name) != (files.Stamp{}) {
			if err := b.addFile("/proc/"+name, nil, 0); err != nil {
				return err
			}
		}
	}
	return nil
}
