package schedule_test

import (
	"flag"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/runclerk/runclerk/e2e/fixture/streamtest"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
)

// The seed makes a run repeatable. -rapid.seed and -rapid.checks give another, or a longer one.
func TestMain(m *testing.M) {
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "30")
	m.Run()
}

var (
	epoch    = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	projects = []string{"shop", "api"}
)

func TestAnyInterleavingKeepsThePromises(outer *testing.T) {
	js := streamtest.Start(outer)
	rapid.Check(outer, func(t *rapid.T) {
		w := &world{t: t, ctx: outer.Context(), dir: outer.TempDir(), now: epoch, runs: map[string]int{}, workers: []*worker{
			{name: "laptop", principal: wire.Local, id: events.NewID(), slots: 1},
			{name: "small", principal: "small", id: events.NewID(), slots: 2},
			{name: "large", principal: "large", id: events.NewID(), slots: 1, pool: "large"},
		}}
		var err error
		w.journal, err = journal.Open(w.ctx, js, 1)
		w.must(err)
		defer func() { w.must(js.DeleteStream(w.ctx, "LOG")) }()
		w.start()
		defer func() { w.must(w.history.Close()) }()
		w.must(w.state.Record(w.now, events.System, "", &events.Opened{Log: "model"}))
		for _, project := range projects {
			w.must(w.state.Record(w.now, "admin", project, &events.Trusted{}))
		}
		w.decided()
		w.commit(1, true)

		actions := []func(){
			w.request, w.request, w.request, w.request, w.steer, w.steer, w.changeTrust, w.renew, w.renew, w.renew,
			w.report, w.report, w.report, w.strayReport, w.wait, w.killWorker, w.crash,
			w.flush, w.flush, w.flush, w.flush,
		}
		for range rapid.IntRange(20, 120).Draw(t, "steps") {
			actions[rapid.Uint64().Draw(t, "action")%uint64(len(actions))]()
			w.decided()
		}
		w.settle()
		w.checkPromises()
		w.compareHistories()
	})
}

func draw[T any](w *world, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(w.t, label)
}

func (w *world) flush() {
	w.commit(rapid.IntRange(min(1, len(w.pending)), len(w.pending)).Draw(w.t, "commits"), true)
}

func (w *world) request() {
	project := draw(w, "project", projects...)
	req := &events.Requested{
		Kind: events.KindTask, Project: project, Task: "test", Pool: draw(w, "pool", "", "", "large"),
		Snapshot:    draw(w, "snapshot", "", "sent"),
		Concurrency: draw(w, "keys", nil, []string{"db"}, []string{"db", "port"}, []string{"port"}),
	}
	req.TrustSeq = w.trusts[project]
	approval := &events.Approval{Reason: "it has secrets", Expires: w.now.Add(time.Minute)}
	req.Approval = draw(w, "approval", nil, nil, approval)
	var installs []*events.Requested
	for _, tool := range draw(w, "tools", nil, nil, []string{"node"}, []string{"node", "go"}) {
		installs = append(installs, &events.Requested{
			Kind: events.KindInstall, Project: project, Task: tool, TrustSeq: req.TrustSeq, Approval: draw(w, "approval", nil, nil, approval),
		})
	}
	err := w.state.Request(w.now, draw(w, "actor", "a", "b", "c"), events.NewID(), req, installs)
	if trusted := req.TrustSeq > 0; trusted && err != nil || !trusted && !wire.Is(err, wire.Untrusted) {
		w.t.Fatalf("a request under trust %d: %v", req.TrustSeq, err)
	}
}

// anyExecution prefers recent ones, which are likelier to be open.
func (w *world) anyExecution() string {
	var ids []string
	for _, e := range slices.Backward(w.log) {
		if e.Data.Type() == events.TypeRequested {
			ids = append(ids, e.Subject)
		}
	}
	return draw(w, "execution", append(ids, "unknown")...)
}

func (w *world) steer() {
	var err error
	switch id := w.anyExecution(); draw(w, "verb", "approve", "cancel", "approve", "reject") {
	case "approve":
		err = w.state.Approve(w.now, "admin", id)
	case "reject":
		err = w.state.Reject(w.now, "admin", id)
	case "cancel":
		w.state.Cancel(w.now, "admin", id)
	}
	if err != nil && !wire.Is(err, wire.Conflict) {
		w.t.Fatal(err)
	}
}

func (w *world) changeTrust() {
	if project := draw(w, "project", projects...); w.trusts[project] > 0 {
		w.state.Untrust(w.now, "admin", project)
	} else {
		w.must(w.state.Record(w.now, "admin", project, &events.Trusted{}))
	}
}

func (w *world) renew() { w.claim(draw(w, "worker", w.workers...)) }

// report keeps the execution until its end is durable, as a worker does, and so may report it again.
func (w *world) report() {
	if worker := draw(w, "worker", w.workers...); len(worker.running) > 0 {
		w.finish(worker, draw(w, "running", worker.running...), draw(w, "status", events.Succeeded, events.Failed, events.Cancelled))
	}
}

func (w *world) finish(worker *worker, id string, status events.Status) {
	if err := w.state.Finish(w.now, worker.instance(), id, &events.Finished{Status: status}); err != nil && !wire.Is(err, wire.Conflict) {
		w.t.Fatal(err)
	}
	if fold(w.t, w.log)[id].Status.Final() {
		worker.running = slices.DeleteFunc(slices.Clone(worker.running), func(other string) bool { return other == id })
	}
}

func (w *world) strayReport() {
	err := w.state.Finish(w.now, wire.Instance("small", "another"), w.anyExecution(), &events.Finished{Status: events.Succeeded})
	if !wire.Is(err, wire.Conflict) {
		w.t.Fatalf("a report from an instance that was given nothing: %v", err)
	}
}

func (w *world) wait() {
	w.pass(draw(w, "time", time.Second, 5*time.Second, wire.LeaseTime+time.Second, 2*time.Minute))
}

func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	w.state.Lapse(w.now)
	w.state.Expire(w.now)
}

func (w *world) killWorker() {
	worker := draw(w, "worker", w.workers...)
	worker.id, worker.running = events.NewID(), nil
}

// crash may come after a write has landed and before anyone has heard of it.
func (w *world) crash() {
	w.commit(rapid.IntRange(0, len(w.pending)).Draw(w.t, "landed"), false)
	w.must(w.history.Close())
	w.workers[0].id, w.workers[0].running = events.NewID(), nil
	w.start()
}

// settle lets healthy workers work until nothing is open.
func (w *world) settle() {
	for round := 0; len(w.state.Count()) > 0 || len(w.pending) > 0; round++ {
		if round > 500 {
			w.t.Fatalf("these never end: %v", w.state.Count())
		}
		for _, worker := range w.workers {
			w.claim(worker)
			for _, id := range worker.running {
				w.finish(worker, id, events.Succeeded)
			}
		}
		w.pass(3 * time.Second)
		w.decided()
		w.commit(len(w.pending), true)
	}
}

// checkPromises reads only the log, and shares no logic with the state machine.
func (w *world) checkPromises() {
	requested, status := map[string]*events.Requested{}, map[string]events.Status{}
	running, approved := map[string]*events.Started{}, map[string]bool{}
	trusted, startedEver := map[string]uint64{}, map[string]bool{}
	for i, e := range w.log {
		id := e.Subject
		require := func(holds bool, promise string) {
			if !holds {
				w.t.Fatalf("event %d, %s of %s, breaks this: %s", e.Seq, e.Data.Type(), id, promise)
			}
		}
		require(e.Seq == uint64(i+1), "events are numbered in order")
		require(status[id] == "", "nothing follows a final status")
		switch data := e.Data.(type) {
		case *events.Trusted:
			trusted[id] = e.Seq
		case *events.Untrusted:
			delete(trusted, id)
		case *events.Requested:
			requested[id] = data
		case *events.Approved:
			approved[id] = true
		case *events.Started:
			req := requested[id]
			worker := w.workers[slices.IndexFunc(w.workers, func(worker *worker) bool { return worker.name == data.Worker })]
			require(!startedEver[id], "nothing starts twice")
			require(trusted[req.Project] == req.TrustSeq, "only what is still trusted starts")
			require(req.Approval == nil || approved[id] && !e.Time.After(req.Approval.Expires), "an approval comes first, and is still valid")
			require(req.Snapshot == "" && worker.principal == wire.Local || req.Snapshot != "" && worker.pool == req.Pool, "it runs beside its files, or in its pool")
			for _, need := range req.Needs {
				require(status[need] == events.Succeeded, "its installs have succeeded")
			}
			busy := 0
			for other, on := range running {
				shared := slices.ContainsFunc(req.Concurrency, func(key string) bool { return slices.Contains(requested[other].Concurrency, key) })
				require(!shared || requested[other].Project != req.Project, "one execution holds a key at a time")
				require(on.Lane != data.Lane, "a lane is not shared")
				if on.Instance == data.Instance {
					busy++
				}
			}
			require(busy < worker.slots, "a worker gets no more than its slots")
			running[id], startedEver[id] = data, true
		case *events.Finished:
			require(data.Status != events.Succeeded && data.Status != events.Failed || w.runs[id] == 1, "an outcome is that of a process")
			require(data.Status != events.Lost || running[id] != nil, "only what was running is lost")
			status[id] = data.Status
			delete(running, id)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(requested)) {
		if !status[id].Final() || w.runs[id] > 1 || w.runs[id] == 1 && !startedEver[id] {
			w.t.Fatalf("%s ended as %q, and its process was started %d times", id, status[id], w.runs[id])
		}
	}
}

func TestActorsAreTakenInTurn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, _, _ := newState(0, nil, epoch)
		w := &world{t: t}
		w.must(s.Record(epoch, "admin", "shop", &events.Trusted{}))
		queues, owner := map[string][]string{}, map[string]string{}
		for _, actor := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a", "a", "b", "c"}), 1, 40).Draw(t, "actors") {
			id := events.NewID()
			w.must(s.Request(epoch, actor, id, &events.Requested{Project: "shop", TrustSeq: 1, Snapshot: "sent"}, nil))
			queues[actor], owner[id] = append(queues[actor], id), actor
		}
		s.Claim(epoch, "w.1", wire.Claim{Worker: "w", Instance: "1", Slots: 1})
		s.Answered(epoch, "w.1")
		served := map[string]int{}
		for range owner {
			s.Take()
			s.Dispatch(epoch, 0)
			id := s.Take()[0].Subject
			actor := owner[id]
			for other, queue := range queues {
				if len(queue) > 0 && served[other] < served[actor] {
					t.Fatalf("%s went before %s, with these served: %v", actor, other, served)
				}
			}
			if id != queues[actor][0] {
				t.Fatalf("%s's executions started out of order", actor)
			}
			queues[actor], served[actor] = queues[actor][1:], served[actor]+1
			w.must(s.Finish(epoch, "w.1", id, &events.Finished{Status: events.Succeeded}))
		}
	})
}

func TestALeaseLastsItsTimeAndALateReportChangesNothing(t *testing.T) {
	s, _, _ := newState(0, nil, epoch)
	_ = s.Record(epoch, "admin", "shop", &events.Trusted{})
	_ = s.Request(epoch, "a", "X", &events.Requested{Project: "shop", TrustSeq: 1, Snapshot: "sent"}, nil)
	claim := wire.Claim{Worker: "w", Instance: "1", Slots: 1, Running: []string{"X"}}
	s.Claim(epoch, "w.1", claim)
	s.Answered(epoch, "w.1")
	s.Dispatch(epoch, 0)
	s.Lapse(epoch.Add(wire.LeaseTime))
	if len(s.Take()) != 3 || s.Count()[events.Running] != 1 {
		t.Fatalf("within the lease: %v", s.Count())
	}
	late := epoch.Add(wire.LeaseTime + time.Millisecond)
	s.Lapse(late)
	if got := s.Take(); len(got) != 1 || got[0].Data.(*events.Finished).Status != events.Lost {
		t.Fatalf("after the lease: %v", got)
	}
	lease, _ := s.Claim(late, "w.1", claim)
	err := s.Finish(late, "w.1", "X", &events.Finished{Status: events.Succeeded})
	s.Dispatch(late, 0)
	if !slices.Equal(lease.Halt, claim.Running) || !wire.Is(err, wire.Conflict) || len(s.Take()) > 0 {
		t.Errorf("a worker that came back got %v and %v", lease, err)
	}
}
