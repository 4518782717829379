package e2e

import (
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

var (
	crashRounds = flag.Int("crash.rounds", 10, "how often the crash test kills the daemon")
	crashSeed   = flag.Uint64("crash.seed", 1, "chooses the moments at which it does")
)

// marking is a project whose task leaves its argument in the file ran.
func marking() files {
	return files{"justfile": recipes("mark word:\n@echo {{word}} >> ran; echo marked {{word}}")}
}

// directClient returns a client that starts no daemon.
func (w *world) directClient() *client.Client {
	c := client.New(client.Local{Dir: datadir.Dir(w.data)}, func(name string) (value string, set bool) {
		for _, entry := range w.env {
			if rest, ok := strings.CutPrefix(entry, name+"="); ok {
				value, set = rest, true
			}
		}
		return value, set
	})
	w.t.Cleanup(c.Close)
	return c
}

// A markLoad is callers that run mark, each time with the execution's own id.
type markLoad struct {
	stop func()

	mu    sync.Mutex
	acked map[string]events.Status // as the reply had it
}

func (w *world) startMarking(callers int) *markLoad {
	ctx, cancel := context.WithCancel(w.t.Context())
	var group sync.WaitGroup
	l := &markLoad{acked: map[string]events.Status{}, stop: func() { cancel(); group.Wait() }}
	w.t.Cleanup(l.stop)
	for caller := range callers {
		c := w.directClient()
		group.Go(func() {
			for n, id := 0, events.NewID(); ctx.Err() == nil; n++ {
				// Waiting for every other outcome keeps a queue, and keeps it short.
				look := wire.Look{WaitMS: int64(n%2) * 10_000}
				view, err := c.Run(ctx, wire.Run{Submission: wire.Submission{ID: id, Source: c.Source(w.dir), Look: look}, Task: "mark", Words: []string{id}})
				if err == nil {
					l.mu.Lock()
					l.acked[id] = view.Execution.Status
					l.mu.Unlock()
				} else {
					time.Sleep(2 * time.Millisecond) // only so as not to spin
				}
				if err == nil || caller%2 == 0 { // The others send the same command again.
					id = events.NewID()
				}
			}
		})
	}
	return l
}

func (l *markLoad) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.acked)
}

func (l *markLoad) awaitMore(t *testing.T, n int) {
	t.Helper()
	n += l.count()
	eventually(t, "more commands are acknowledged", func() bool { return l.count() >= n })
}

// drained returns the history once nothing is open.
func (w *world) drained() []wire.Record {
	w.t.Helper()
	eventually(w.t, "nothing is open", func() bool { s := w.status(); return s.Queued+s.Running == 0 })
	return w.history()
}

func TestKillingTheDaemonLosesNothingAndRepeatsNothing(t *testing.T) {
	w := trustedWorld(t, marking())
	w.must("stop")
	discard, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	check(t, err)
	defer discard.Close()
	load, random := w.startMarking(6), rand.New(rand.NewPCG(*crashSeed, 0))
	for range *crashRounds {
		daemon := w.command("daemon")
		daemon.ExtraFiles = []*os.File{discard}
		check(t, daemon.Start())
		if random.IntN(5) > 0 { // The other kills come as it starts.
			load.awaitMore(t, 1+random.IntN(20))
		}
		time.Sleep(time.Duration(random.Int64N(int64(50 * time.Millisecond))))
		check(t, daemon.Process.Kill())
		_ = daemon.Wait()
		if daemon.ProcessState.Exited() {
			t.Fatalf("the daemon ended by itself: %v", daemon.ProcessState)
		}
	}
	load.stop()

	records, runs := w.drained(), map[string]int{}
	for id := range strings.FieldsSeq(w.read("ran")) {
		runs[id]++
	}
	final, counts := map[string]events.Status{}, map[events.Status]int{}
	for _, r := range records {
		final[r.ID] = r.Status
		counts[r.Status]++
		if r.Status != events.Lost && (r.Status != events.Succeeded || runs[r.ID] == 0) {
			t.Errorf("%s ran %d times, and is %s: %s", r.ID, runs[r.ID], r.Status, r.Reason)
		}
	}
	for id, n := range runs {
		if n > 1 || final[id] == "" {
			t.Errorf("%s ran %d times, and is %q", id, n, final[id])
		}
	}
	for id, told := range load.acked {
		if final[id] == "" || told.Final() && told != final[id] {
			t.Errorf("%s was acknowledged as %s, and is %q", id, told, final[id])
		}
	}
	contains(t, w.must("audit", "verify"), "0 missing, 0 altered")
	_, err = verifyByTheDocs(w.must("audit", "export"))
	check(t, err)
	t.Logf("%d kills, %d commands acknowledged: %v", *crashRounds, len(load.acked), counts)
}
