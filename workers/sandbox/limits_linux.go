package sandbox

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
)

// measure records the tree's memory, and returns the limit that the tree has exceeded, if any.
func (t *processTree) measure() events.Limit {
	processes := descendants()
	var memory, threads int64
	for _, p := range processes {
		memory, threads = memory+p.resident, threads+p.threads
	}
	// Resident sizes count a shared page once for each process. The true sum is dear, so it is
	// taken only where the cheap one would kill the task or raise its peak by much.
	limit := t.limits.MemoryBytes
	if limit > 0 && memory > limit || len(processes) > 1 && memory > t.peak+t.peak/4 {
		memory = 0
		for _, p := range processes {
			memory += p.proportional()
		}
		t.peak = max(t.peak, memory)
	}
	switch most := t.limits.Processes; {
	case most > 0 && (int64(len(processes)) > most || threads > threadLimit(most)):
		return events.LimitProcesses
	case limit > 0 && memory > limit:
		return events.LimitMemory
	case t.tempFull != nil && t.tempFull():
		t.strainedBy = events.LimitTemp
		if t.stopWhenFull {
			return events.LimitTemp
		}
	}
	return ""
}

// threadLimit is generous, because runtimes start a thread for each core.
func threadLimit(processes int64) int64 { return 4*processes + 512 }

// capProcesses has the kernel stop a fork bomb between two measurements. The cap lies above the
// limit, so that it is a measurement that ends the task and can name the cause.
// It applies to the helper, for good. proc is a writable /proc of the helper's.
func capProcesses(proc int, processes int64) {
	if processes <= 0 {
		return
	}
	const helperThreads, reservedPIDs = 64, 300
	most := uint64(threadLimit(processes)) + helperThreads
	// On older kernels these two count for the whole machine. Root is exempt from the first.
	if kernelAtLeast(5, 14) {
		_ = unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: most, Max: most}) // fails if it is lower already
	}
	if kernelAtLeast(6, 14) {
		setSysctl(proc, "kernel/pid_max", strconv.FormatUint(most+reservedPIDs, 10))
	}
}

// resetSoftLimits keeps the ulimit of whichever shell started the daemon from deciding a result.
// A lowered hard limit stays: raising one takes a privilege.
func resetSoftLimits() {
	// Some programs size a table by the first, or loop over it; the second sizes every thread's stack.
	usual := map[int]uint64{unix.RLIMIT_NOFILE: 1 << 16, unix.RLIMIT_STACK: 8 << 20, unix.RLIMIT_CORE: 0}
	for resource := range unix.RLIMIT_RTTIME + 1 {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) != nil {
			continue
		}
		limit.Cur = limit.Max
		if soft, ok := usual[resource]; ok {
			limit.Cur = min(soft, limit.Max)
		}
		_ = unix.Setrlimit(resource, &limit) // a soft limit may always be set within the hard one
	}
}

// setSysctl is for settings of our own namespaces that we can do without.
func setSysctl(proc int, name, value string) {
	if fd, err := unix.Openat(proc, "sys/"+name, unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
		_, _ = unix.Write(fd, []byte(value))
		closeAll(fd)
	}
}

type process struct {
	pid               int
	resident, threads int64
}

// descendants lists the processes below this one.
func descendants() []process {
	pids, _ := numbersIn("/proc") // with no /proc, nothing can be measured
	children := map[int][]process{}
	buffer := make([]byte, 1024)
	for _, pid := range pids {
		// The fields of proc_pid_stat(5) that follow the name, which may hold any character.
		const parent, threads, resident = 1, 17, 21
		stat := readProc(pid, "stat", buffer)
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) > resident {
			ppid := int(number(fields[parent]))
			children[ppid] = append(children[ppid], process{pid, number(fields[resident]) * int64(os.Getpagesize()), number(fields[threads])})
		}
	}
	found := children[os.Getpid()]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
		delete(children, found[i].pid) // a reused pid could make a cycle
	}
	return found
}

// proportional returns the process's memory, with each shared page split among its users.
func (p process) proportional() int64 {
	buffer := make([]byte, 1024)
	_, rest, _ := bytes.Cut(readProc(p.pid, "smaps_rollup", buffer), []byte("\nPss:"))
	if fields := bytes.Fields(rest); len(fields) > 0 {
		return number(fields[0]) << 10
	}
	// It has exited, or it keeps its maps from us.
	if fields := bytes.Fields(readProc(p.pid, "statm", buffer)); len(fields) > 1 {
		return number(fields[1]) * int64(os.Getpagesize())
	}
	return 0
}

// readProc returns nothing for a process that has gone.
func readProc(pid int, name string, buffer []byte) []byte {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer closeAll(fd)
	n, _ := unix.Read(fd, buffer)
	return buffer[:max(n, 0)]
}

func number(text []byte) int64 {
	n, _ := strconv.ParseInt(string(text), 10, 64)
	return n
}

func namesIn(folder string) ([]string, error) {
	file, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Readdirnames(-1)
}

func numbersIn(folder string) ([]int, error) {
	names, err := namesIn(folder)
	var numbers []int
	for _, name := range names {
		if name[0] <= '9' {
			numbers = append(numbers, int(number([]byte(name))))
		}
	}
	return numbers, err
}

func diskUsage(folder string) (total int64) {
	_ = filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // the task is changing the folder under us
		}
		if info, err := entry.Info(); err == nil {
			if st, ok := info.Sys().(*syscall.Stat_t); ok {
				total += st.Blocks * 512
			}
		}
		return nil
	})
	return total
}

func threadCPU() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // this clock always exists
	return time.Duration(now.Nano())
}
