package files

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Sentries shares out inotify instances and watches among the trees of one process. The kernel
// counts both by user, so it leaves most of them to the user's editor and other tools. A tree that
// gets none is only slower to check. The zero value is ready, and safe for concurrent use.
type Sentries struct {
	mu                       sync.Mutex
	maxInstances, maxWatches int // zero until the kernel was asked
	live                     []*sentry
}

// idleSentry is how long a sentry must have gone unused before another takes its place. Without
// that wait, more busy trees than there is room for would keep pushing each other out.
const idleSentry = time.Minute

// admit makes room for a sentry and counts it, or reports that there is none.
func (all *Sentries) admit(s *sentry) bool {
	evicted, ok := all.reserve(s)
	for _, old := range evicted {
		old.close()
	}
	return ok
}

func (all *Sentries) reserve(s *sentry) (evicted []*sentry, ok bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.maxWatches == 0 {
		all.maxInstances = min(kernelLimit("instances", 128)/8, 16)
		all.maxWatches = min(kernelLimit("watches", 8192)/4, 20_000)
	}
	slices.SortFunc(all.live, func(a, b *sentry) int { return a.lastUsed.Compare(b.lastUsed) })
	watches := s.watches
	for _, other := range all.live {
		watches += other.watches
	}
	kept := all.live
	for len(kept) >= all.maxInstances || watches > all.maxWatches {
		if len(kept) == 0 || time.Since(kept[0].lastUsed) < idleSentry {
			return nil, false
		}
		watches -= kept[0].watches
		evicted, kept = append(evicted, kept[0]), kept[1:]
	}
	s.lastUsed = time.Now()
	all.live = append(slices.Clone(kept), s)
	return evicted, true
}

// kernelLimit returns how many instances or watches a user may have. A container can have a lower
// limit than its host.
func kernelLimit(of string, usual int) int {
	var limits []int
	for _, file := range []string{"/proc/sys/fs/inotify/max_user_" + of, "/proc/sys/user/max_inotify_" + of} {
		text, _ := os.ReadFile(file) // A missing file holds no number.
		limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err == nil {
			limits = append(limits, limit)
		}
	}
	if len(limits) == 0 {
		return usual
	}
	return slices.Min(limits)
}

func (all *Sentries) noteUse(s *sentry) {
	all.mu.Lock()
	defer all.mu.Unlock()
	s.lastUsed = time.Now()
}

func (all *Sentries) release(s *sentry) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.live = slices.DeleteFunc(all.live, func(other *sentry) bool { return other == s })
}
