// Package scale measures how runclerk copes with a long history. It fills a store through the
// project's own packages, since running a million tasks would take hours, and then times the built
// binary on it. It runs no task.
package scale

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/oklog/ulid/v2"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
	"github.com/runclerk/runclerk/orchestrator/store/output"
)

// age is how long before now the history begins.
const age = 180 * 24 * time.Hour

// Fill adds finished executions to a data directory that no daemon is using, and creates it if need be.
func Fill(ctx context.Context, dataDir string, executions int) error {
	dir, err := datadir.Dir(dataDir).Create()
	if err != nil {
		return err
	}
	b, err := broker.Start(broker.Config{StoreDir: dir.Path(datadir.Store), Unsynced: true})
	if err != nil {
		return err
	}
	defer b.Close()
	config := store.Config{Dir: dir, Connect: b.ConnectStore, Replicas: 1, Progress: func(uint64, uint64) {}}
	s, err := store.Open(ctx, config)
	if err != nil {
		return err
	}
	entropy := rand.NewChaCha8([32]byte{})
	w := writer{
		Rand: rand.New(entropy), entropy: entropy, head: s.History.Position().Head, frame: s.Output.Last(),
		now: time.Now().Add(-age).Truncate(time.Microsecond), trust: map[string]uint64{},
	}
	for i := 1; i <= executions && err == nil; i++ {
		w.execution(age / time.Duration(executions+1))
		if i%1000 == 0 || i == executions {
			err = errors.Join(w.err, s.Output.Stream().AppendAll(ctx, w.frames), s.Journal.Stream().AppendAll(ctx, w.batches))
			w.frames, w.batches = nil, nil
		}
	}
	if err := errors.Join(err, s.Close()); err != nil {
		return err
	}
	if s, err = store.Open(ctx, config); err != nil { // This brings the read model up to date.
		return err
	}
	return errors.Join(s.SaveCheckpoint(w.head), s.Close())
}

// A writer makes up what a daemon would have stored.
type writer struct {
	*rand.Rand
	entropy *rand.ChaCha8
	head    events.Head
	frame   uint64
	now     time.Time
	trust   map[string]uint64 // by project

	batches, frames []*nats.Msg
	err             error
}

// pick favours the first choices, so that filters meet both common values and rare ones.
func (w *writer) pick(choices ...string) string {
	return choices[int(w.ExpFloat64()*float64(len(choices))/5)%len(choices)]
}

// record adds an event to the last batch, or to a new one.
func (w *writer) record(sameBatch bool, actor, subject string, data events.Data) {
	line, err := w.head.Extend(events.Event{Seq: w.head.Seq + 1, Time: w.now, Actor: actor, Subject: subject, Data: data})
	w.err = errors.Join(w.err, err)
	if !sameBatch || len(w.batches) == 0 {
		w.batches = append(w.batches, &nats.Msg{Subject: journal.Subject})
	}
	last := w.batches[len(w.batches)-1]
	last.Data = append(append(last.Data, line...), '\n')
}

func (w *writer) execution(span time.Duration) {
	began := w.now
	defer func() { w.now = began.Add(span).Truncate(time.Microsecond) }()
	actor := w.pick("agent-1", "agent-2", "agent-3", "agent-4", "ci", "admin")
	project := "/src/" + w.pick("shop", "api", "web", "docs", "infra", "mobile", "billing", "search")
	task := w.pick("test", "lint", "build", "fmt", "check", "e2e", "bench", "docs", "migrate", "coverage", "package", "deploy")
	if w.trust[project] == 0 || w.IntN(1000) == 0 {
		files := []events.File{{Path: "justfile", Digest: events.Hash([]byte(w.head.Hash))}}
		w.record(false, "admin", project, &events.Trusted{Dir: project, Config: w.head.Hash, Files: files})
		w.trust[project] = w.head.Seq
	}
	if w.IntN(100) == 0 {
		w.record(false, actor, project, &events.Refused{Command: "run", Task: "release", Code: "UnknownTask", Reason: `there is no task "release"`})
	}
	id := ulid.MustNew(ulid.Timestamp(w.now), w.entropy).String()
	w.record(w.IntN(4) == 0, actor, id, &events.Requested{
		Kind: events.KindTask, Project: project, Dir: project, Client: "agent 1.0", Task: task, Runner: "just", RunnerVersion: "1.48.1",
		Argv: []string{"just", "--justfile", project + "/justfile", task}, Inputs: id,
		Config: events.Hash([]byte(project)), TrustSeq: w.trust[project], Git: events.Git{Commit: w.head.Hash[:40], Dirty: w.IntN(2) == 0},
		Grants: events.Grants{Limits: events.Limits{TimeoutMS: 3_600_000, MemoryBytes: 8 << 30, Processes: 4096, TempBytes: 4 << 30, OutputBytes: 1 << 30}},
	})
	lane := w.IntN(4)
	w.record(w.IntN(8) > 0, events.System, id, &events.Started{Worker: "worker-1", Instance: "local." + w.head.Log, Sandbox: events.SandboxFull, Lane: lane, After: w.frame})
	w.now = w.now.Add(time.Duration(w.Int64N(int64(min(span, time.Minute))))).Truncate(time.Microsecond)
	text := fmt.Appendf(nil, "running %s in %s\n%d checks passed\n", task, project, w.IntN(500))
	w.frames = append(w.frames, &nats.Msg{Subject: output.Subject(lane), Data: frame.New(nil, id, [2]int64{}).Append(frame.Stdout, w.now, text)})
	w.frame++
	end := &events.Finished{
		Status: events.Succeeded, ExitCode: new(0), Usage: events.Usage{CPUMS: w.Int64N(9000), PeakMemoryBytes: w.Int64N(1 << 30)},
		Stdout: events.Stream{Bytes: int64(len(text)), SHA256: events.Hash(text)}, LastFrame: w.frame,
	}
	switch n := w.IntN(1000); {
	case n == 0:
		end.Status, end.ExitCode = events.Lost, nil
	case n < 10:
		end.Status, end.ExitCode, end.Limit = events.TimedOut, nil, events.LimitTimeout
	case n < 150:
		end.Status, end.ExitCode = events.Failed, new(1)
	}
	w.record(false, "worker-1", id, end)
}
