package sandbox

import (
	"io/fs"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
)

// measure returns the limit that the tree has exceeded, if any.
func (t *processTree) measure() events.Limit {
	if limit := t.gauge.measure(t.family.processes()); limit != "" {
		return limit
	}
	if t.tempOverrun != nil && t.tempOverrun() {
		return events.LimitTemp
	}
	if t.tempFull != nil && t.tempFull() {
		t.reachedLimit = events.LimitTemp
	}
	return ""
}

// A gauge holds processes to the limits on their number and their memory.
type gauge struct {
	limits events.Limits
	peak   int64 // of their memory
}

// measure records the processes' memory, and returns the limit that they have exceeded, if any.
func (g *gauge) measure(processes []process) events.Limit {
	var memory, threads int64
	for _, p := range processes {
		memory += int64(p.stat.ResidentMemory())
		threads += int64(p.stat.NumThreads)
	}
	// Resident sizes count a shared page once for each process. The exact sum is slow to get, so we take it only if the
	// estimate would kill the task or raise its peak by much.
	limit := g.limits.MemoryBytes
	if limit > 0 && memory > limit || len(processes) > 1 && memory > g.peak+g.peak/4 {
		memory = 0
		for _, p := range processes {
			memory += p.proportionalMemory()
		}
		g.peak = max(g.peak, memory)
	}
	switch most := g.limits.Processes; {
	case most > 0 && (int64(len(processes)) > most || threads > threadLimit(most)):
		return events.LimitProcesses
	case limit > 0 && memory > limit:
		return events.LimitMemory
	}
	return ""
}

// threadLimit is generous, because runtimes start a thread for each core.
func threadLimit(processes int64) int64 { return 4*processes + 512 }

// capProcesses has the kernel stop a fork bomb between two measurements. The cap is above the limit, so that a
// measurement ends the task and can name the cause. The cap applies to the helper and cannot be undone. proc is a
// writable mount of the helper's /proc, and spare is how many more threads to allow.
func capProcesses(proc int, processes, spare int64) {
	if processes <= 0 {
		return
	}
	const reservedPIDs = 300
	most := uint64(threadLimit(processes) + spare)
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
	// Some programs size a table by RLIMIT_NOFILE, or loop up to it. RLIMIT_STACK sizes every thread's stack.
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

// setSysctl changes an optional setting of our own namespaces, and ignores errors.
func setSysctl(proc int, name, value string) {
	if fd, err := unix.Openat(proc, "sys/"+name, unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
		_, _ = unix.Write(fd, []byte(value))
		closeAll(fd)
	}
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
