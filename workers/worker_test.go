package workers

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/e2e/fixture/streamtest"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/workers/machine"
	"github.com/runclerk/runclerk/workers/workspace"
)

type unobserved struct{}

func (unobserved) Claimed(bool)           {}
func (unobserved) Started()               {}
func (unobserved) Finished(events.Status) {}

// A bench is a real worker, with the test in the orchestrator's place.
type bench struct {
	*Worker
	t       *testing.T
	peer    rpc.Peer // the worker, as the orchestrator calls it
	claims  chan wire.Claim
	reports chan wire.Report
	ended   chan error
}

func serveOp[Req, Resp any](t *testing.T, conn *nats.Conn, op wire.Op[Req, Resp], handle func(Req) (Resp, error)) {
	if _, err := conn.Subscribe(wire.Subject(wire.API("builders"), string(op)), func(msg *nats.Msg) { rpc.Answer(msg, op, handle) }); err != nil {
		t.Fatal(err)
	}
}

// newBench starts a worker for a server of a protocol. prepare may change its config first.
func newBench(t *testing.T, protocol int, prepare func(*Config)) *bench {
	conn, dir := streamtest.Start(t).Conn(), t.TempDir()
	b := &bench{t: t, claims: make(chan wire.Claim, 100), reports: make(chan wire.Report, 10), ended: make(chan error, 1)}
	serveOp(t, conn, wire.OpHello, func(wire.Greeting) (wire.Hello, error) {
		return wire.Hello{Build: wire.Build{Version: "v0.1.0", Protocol: protocol}}, nil
	})
	serveOp(t, conn, wire.OpClaim, func(claim wire.Claim) (wire.Lease, error) {
		b.claims <- claim
		return wire.Lease{Protocol: protocol}, nil
	})
	serveOp(t, conn, wire.OpFinish, func(report wire.Report) (wire.None, error) {
		b.reports <- report
		return wire.None{}, nil
	})
	config := Config{
		Name: "bench", Build: wire.Build{Version: "v0.2.0", Protocol: wire.Protocol}, Principal: "builders", Slots: 1,
		Observer: unobserved{}, Control: conn, Bulk: conn, Shortcuts: new(rpc.Shortcuts),
		Machine: machine.Config{
			Level: events.SandboxOff, DataDir: dir, Scratch: filepath.Join(dir, "scratch"), Caches: workspace.Caches(filepath.Join(dir, "caches")),
			Written: &workspace.Written{Dir: filepath.Join(dir, "written")}, Env: wire.Env{"PATH": "/usr/bin:/bin"}, RemoteOnly: true,
		},
	}
	prepare(&config)
	var err error
	if b.Worker, err = New(config); err != nil {
		t.Fatal(err)
	}
	b.peer = rpc.Peer{Conn: conn, Prefix: wire.WorkerPrefix(wire.Instance("builders", b.instance))}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		b.ended <- b.Run(t.Context())
	}()
	t.Cleanup(func() { <-stopped })
	return b
}

// assign returns how an execution ends, once the worker has let go of it.
func (b *bench) assign(req *events.Requested, source wire.Source) events.Finished {
	<-b.Ready()
	assignment := wire.Assignment{ID: events.NewID(), Requested: req, Sandbox: events.SandboxOff, Inputs: wire.Inputs{Source: source}}
	if err := rpc.Send(b.peer, wire.OpAssign, assignment); err != nil {
		b.t.Fatal(err)
	}
	select {
	case report := <-b.reports:
		return report.Finished
	case <-time.After(time.Minute):
		b.t.Fatal("the worker never reported")
		return events.Finished{}
	}
}

func TestAPanicEndsOneExecutionOrQuestion(t *testing.T) {
	justfile := []byte("test:\n")
	folder := tree.FormatFolder([]tree.Entry{{Name: "justfile", Kind: tree.File, Size: int64(len(justfile)), Blobs: []wire.Digest{tree.SumBlob(justfile)}}})
	blobs := map[wire.Digest][]byte{tree.SumBlob(folder): folder, tree.SumBlob(justfile): justfile}
	source := wire.Source{Project: "shop", Actor: "alice", Snapshot: tree.SumBlob(folder).String()}
	for name, blob := range map[string]func(wire.Digest) []byte{
		// Files, unlike folders, are fetched on a goroutine of their own.
		"fetching files": func(d wire.Digest) []byte {
			if d == tree.SumBlob(justfile) {
				panic("a bug")
			}
			return blobs[d]
		},
		// The bench has no sandbox pool, so listing the justfile is a nil dereference, inside singleflight.
		"reading a project": func(d wire.Digest) []byte { return blobs[d] },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, wire.Protocol, func(config *Config) {
				config.Machine.Env["PATH"] = fixture.Runners(t, fixture.Newest)
				rpc.Shorten(config.Shortcuts, wire.API("builders"), wire.OpFetch, func(_ context.Context, fetch wire.Fetch) (wire.Bytes, error) {
					return tree.Pack([][]byte{blob(fetch.Blobs[0])}), nil
				})
			})
			end := b.assign(&events.Requested{Kind: events.KindTask, Project: "shop", Snapshot: source.Snapshot}, source)
			_, remoteErr := rpc.Call(t.Context(), b.peer, wire.OpInspect, wire.Inspect{Source: source})
			b.peer.Shortcuts = b.Shortcuts
			_, embeddedErr := rpc.Call(t.Context(), b.peer, wire.OpInspect, wire.Inspect{Source: source})
			if end.Status != events.Errored || !wire.Is(remoteErr, wire.Internal) || !wire.Is(embeddedErr, wire.Internal) {
				t.Fatalf("the task ended as %+v, and the questions with %v and %v", end, remoteErr, embeddedErr)
			}
			for _, text := range []string{end.Reason, remoteErr.Error(), embeddedErr.Error()} {
				if !strings.Contains(text, "a bug of its own while "+name) || strings.Contains(text, "goroutine") || strings.Contains(text, ".go") {
					t.Errorf("the caller is told %q", text)
				}
			}
			if left, _ := os.ReadDir(filepath.Join(b.Machine.Scratch, "checkouts")); len(left) > 1 {
				t.Errorf("%d checkouts are left", len(left))
			}
			<-b.Drain() // It holds no slot.
		})
	}
}

func TestAnAssignmentThatIsNoTaskIsNotRunAsOne(t *testing.T) {
	b := newBench(t, wire.Protocol, func(*Config) {})
	if end := b.assign(&events.Requested{Kind: "later", Argv: []string{"test"}}, wire.Source{}); end.Status != events.Errored || !strings.Contains(end.Reason, `the kind "later"`) {
		t.Errorf("an unknown kind ended as %+v", end)
	}
	if end := b.assign(nil, wire.Source{}); end.Status != events.Errored || !strings.Contains(end.Reason, "a bug of its own while running the task") {
		t.Errorf("an assignment with no request ended as %+v", end)
	}
}

func TestAWorkerNeverClaimsFromAServerOfAnotherProtocol(t *testing.T) {
	b := newBench(t, 1, func(*Config) {})
	err := <-b.ended
	if err == nil || len(b.claims) > 0 {
		t.Fatalf("it ended with %v, after %d claims", err, len(b.claims))
	}
	for _, part := range []string{"v0.1.0 (protocol 1)", "v0.2.0", "upgrade the server first"} {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}
