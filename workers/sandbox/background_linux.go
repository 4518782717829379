package sandbox

import (
	"os"
	"os/signal"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
)

const (
	// A session's background is measured at most this often.
	backgroundInterval = 200 * time.Millisecond
	// A large temp folder takes long to measure, so that may wait this long.
	maxTempInterval = 30 * time.Second
)

// watch starts the watcher, unless it is running. The caller holds mu.
func (c *commons) watch() {
	if !c.watching {
		c.watching = true
		go (&watcher{commons: c, gauge: gauge{limits: c.limits}}).run()
	}
}

// A watcher looks after a session's background: all processes that belong to no running command. It reaps them, holds
// them together to the session's limits, and says when a command's have gone. It ends when the session has no process.
type watcher struct {
	*commons
	gauge     gauge
	measureAt time.Time
}

func (w *watcher) run() {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, unix.SIGCHLD)
	defer signal.Stop(ended)
	for w.look() {
		select {
		case <-ended:
			time.Sleep(drainInterval) // Processes often end together.
		case <-time.After(time.Until(w.measureAt)):
		}
	}
}

// look reports whether the session still has processes.
func (w *watcher) look() bool {
	due := !time.Now().Before(w.measureAt)
	tempChecked, tempOverrun := false, false
	if due {
		tempChecked, tempOverrun = w.temp.measureIfDue()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	began := time.Now()
	var background map[commandID][]process
	w.watching = w.reapAll()
	if w.watching {
		background = w.byCommand()
	}
	for id := range w.running {
		delete(background, id)
	}
	for id, left := range w.lingering {
		if len(background[id]) == 0 {
			delete(w.lingering, id)
			go left.gone(left.killedBy)
		}
	}
	if tempOverrun && w.quiet { // Otherwise a command may have written it, and is stopped for that.
		for id := range background {
			w.stop(id, events.LimitTemp)
		}
	}
	if tempChecked {
		w.quiet = len(w.running) == 0
	}
	if due {
		w.enforceLimits(background)
		w.measureAt = began.Add(min(max(backgroundInterval, measureShare*time.Since(began)), maxInterval))
	}
	return w.watching
}

// enforceLimits stops the command that takes most, if the background is over a limit.
func (w *watcher) enforceLimits(background map[commandID][]process) {
	var all []process
	for _, processes := range background {
		all = append(all, processes...)
	}
	limit := w.gauge.measure(all)
	if limit == "" {
		return
	}
	var largest commandID
	most := -1
	for id, processes := range background {
		if share := shareOf(limit, processes); share > most {
			largest, most = id, share
		}
	}
	w.stop(largest, limit)
}

// shareOf estimates how much of a limit the processes take.
func shareOf(limit events.Limit, processes []process) (share int) {
	for _, p := range processes {
		if limit == events.LimitMemory {
			share += p.stat.ResidentMemory()
		} else {
			share += p.stat.NumThreads
		}
	}
	return share
}

func (w *watcher) stop(id commandID, limit events.Limit) {
	w.killCommand(id)
	if left := w.lingering[id]; left != nil {
		left.killedBy = limit
	}
}

// A tempSpace is a session's tmpfs and its folder on the host, which share one limit. Writes to the folder do not fail
// at the limit, so whatever makes it grow beyond that is killed. A command that does not, such as rm, still runs.
type tempSpace struct {
	memory int // the folder on the tmpfs behind /tmp and /dev/shm, or -1
	folder string
	limit  int64

	folderBytes atomic.Int64 // as last measured
	measureAt   time.Time    // only the watcher uses it
}

// measureIfDue measures the folder unless it was lately, and reports whether it has grown beyond the limit.
func (t *tempSpace) measureIfDue() (measured, overrun bool) {
	began := time.Now()
	if t.limit <= 0 || began.Before(t.measureAt) {
		return false, false
	}
	hasOverrun := t.overrun()
	t.folderBytes.Store(diskUsage(t.folder))
	t.measureAt = began.Add(min(measureShare*time.Since(began), maxTempInterval))
	return true, hasOverrun()
}

// overrun returns a function that reports whether the folder has grown beyond the limit since the last call, or since now.
func (t *tempSpace) overrun() func() bool {
	last := t.folderBytes.Load()
	return func() bool {
		before := last
		last = t.folderBytes.Load()
		return last > before && last+t.memoryBytes() > t.limit
	}
}

func (t *tempSpace) memoryBytes() int64 {
	var st unix.Statfs_t
	if unix.Fstatfs(t.memory, &st) != nil {
		return 0 // This level has no tmpfs.
	}
	return int64(st.Blocks-st.Bfree) * st.Bsize
}
