package schedule_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/history"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
)

// A world is the state machine with all that surrounds it: a real log and read model, and made-up
// workers that act only on what is durable.
type world struct {
	t       *rapid.T
	ctx     context.Context
	dir     string
	journal *journal.Journal
	history *history.History
	state   *schedule.State
	trusts  trusts
	now     time.Time

	pending [][]events.Event // decided, and not yet durable
	log     []events.Event
	workers []*worker
	runs    map[string]int // how often a process was started for each execution
}

// trusts plays package projects. It holds the seq of each trusted project's one trust.
type trusts map[string]uint64

func (ts trusts) Apply(e events.Event) {
	switch e.Data.(type) {
	case *events.Trusted:
		ts[e.Subject] = e.Seq
	case *events.Untrusted:
		delete(ts, e.Subject)
	}
}

func (ts trusts) Stands(project string, seq uint64) bool { return seq > 0 && ts[project] == seq }

// newState is [schedule.New], with the trust that the state goes by.
func newState(seq uint64, past []events.Event, now time.Time) (*schedule.State, trusts, error) {
	s, err := schedule.New(seq, past, now)
	if err != nil {
		return nil, nil, err
	}
	ts := trusts{}
	s.Attach(ts, past)
	s.Trust = ts
	return s, ts, nil
}

type worker struct {
	name, principal, id, pool string
	slots                     int
	running                   []string
}

func (w *worker) instance() string { return wire.Instance(w.principal, w.id) }

func (w *world) must(err error) {
	if err != nil {
		w.t.Helper()
		w.t.Fatal(err)
	}
}

// decided is what follows every decision in the orchestrator.
func (w *world) decided() {
	w.state.Dispatch(w.now, 0)
	for pings := w.state.TakePings(); len(pings) > 0; pings = w.state.TakePings() {
		for _, instance := range pings {
			if slices.ContainsFunc(w.workers, func(worker *worker) bool { return worker.instance() == instance }) {
				w.state.Answered(w.now, instance)
			} else {
				w.state.Gone(instance)
			}
			w.state.Dispatch(w.now, 0)
		}
	}
	if ready := w.state.Take(); len(ready) > 0 {
		w.pending = append(w.pending, ready)
	}
}

// commit makes the first n decisions durable. Unless the orchestrator dies first, it then acts on them.
func (w *world) commit(n int, act bool) {
	batch := journal.Batch{Position: w.history.Position(), Events: slices.Concat(w.pending[:n]...)}
	w.pending = w.pending[n:]
	if n == 0 {
		return
	}
	var text []byte
	for _, e := range batch.Events {
		line, err := batch.Extend(e)
		w.must(err)
		batch.Lines, text = append(batch.Lines, line), append(append(text, line...), '\n')
	}
	w.must(w.journal.Write(w.ctx, batch.Batch, text))
	w.log = append(w.log, batch.Events...)
	if !act {
		return
	}
	batch.Batch++
	w.must(w.history.Apply(batch))
	for _, e := range batch.Events {
		if started, ok := e.Data.(*events.Started); ok {
			w.assign(started.Instance, e.Subject)
		}
	}
}

func (w *world) assign(instance, id string) {
	for _, worker := range w.workers {
		if worker.instance() == instance && !slices.Contains(worker.running, id) {
			w.runs[id]++
			worker.running = append(worker.running, id)
		}
	}
}

func (w *world) claim(worker *worker) {
	claim := wire.Claim{Worker: worker.name, Instance: worker.id, Slots: worker.slots, Pool: worker.pool, Running: worker.running}
	_, missing := w.state.Claim(w.now, worker.instance(), claim)
	durable := fold(w.t, w.log)
	for _, id := range missing {
		if x := durable[id]; x != nil && x.Status == events.Running {
			w.assign(worker.instance(), id)
		}
	}
	w.decided()
}

func (w *world) open(name string) *history.History {
	state, err := w.journal.State(w.ctx)
	w.must(err)
	h, err := history.Open(w.ctx, filepath.Join(w.dir, name), w.journal, state.Last, func(uint64, uint64) {})
	w.must(err)
	return h
}

// start is an orchestrator's start: whatever was not durable is gone.
func (w *world) start() {
	w.history, w.pending = w.open("live.db"), nil
	standing, err := w.history.Standing(w.ctx)
	w.must(err)
	w.state, w.trusts, err = newState(w.history.Position().Seq, standing, w.now)
	w.must(err)
}

// compareHistories checks the live read model and a rebuilt one against the fold of the log.
func (w *world) compareHistories() {
	want := []wire.Record{}
	folded := fold(w.t, w.log)
	for _, e := range slices.Backward(w.log) {
		if e.Data.Type() == events.TypeRequested {
			want = append(want, wire.Summarize(*folded[e.Subject]))
		}
	}
	rebuilt := w.open("rebuilt.db")
	defer rebuilt.Close()
	for name, h := range map[string]*history.History{"live": w.history, "rebuilt": rebuilt} {
		page, err := h.Executions(w.ctx, wire.Filter{Limit: wire.MaxPage}, nil)
		w.must(err)
		got := make([]wire.Record, len(page.Records))
		for i, record := range page.Records {
			w.must(json.Unmarshal(record, &got[i]))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			w.t.Fatalf("the %s history differs from the log:\n%s", name, diff)
		}
	}
}

func fold(t *rapid.T, log []events.Event) map[string]*events.Execution {
	all := map[string]*events.Execution{}
	for _, e := range log {
		if e.Data.Type() == events.TypeRequested {
			all[e.Subject] = new(events.Execution)
		}
		if e.AboutExecution() {
			if err := all[e.Subject].Apply(e); err != nil {
				t.Fatal(err)
			}
		}
	}
	return all
}
