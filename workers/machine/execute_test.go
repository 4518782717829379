package machine_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/machine"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/secret"
	"github.com/runclerk/runclerk/workers/workspace"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	if len(os.Args) == 4 && os.Args[1] == "greet" {
		serveGreeting(os.Args[2], os.Args[3])
	}
	os.Exit(m.Run())
}

// A laptop is a machine with one project, whose tasks the real just runs in the real sandbox.
type laptop struct {
	*machine.Machine
	t      *testing.T
	home   string
	source wire.Source
}

func newLaptop(t *testing.T, justfile string) *laptop {
	data, home := files.Real(t.TempDir()), files.Real(t.TempDir())
	fixture.Write(t, home, fixture.Files{"shop/justfile": justfile, "shop/main.c": "first", "notes/plan": "the plan"})
	pool := sandbox.NewHelperPool(1)
	t.Cleanup(pool.Close)
	m, err := machine.New(machine.Config{
		Level: events.SandboxFull, Helpers: pool, DataDir: data, Scratch: filepath.Join(data, "scratch"), Caches: workspace.Caches(filepath.Join(data, "caches")),
		Secrets: secret.Store(filepath.Join(data, "secrets")), Written: &workspace.Written{Dir: filepath.Join(data, "written")},
	})
	env := wire.Env{"HOME": home, "PATH": fixture.Runners(t, fixture.Newest) + ":/usr/bin:/bin"}
	l := &laptop{Machine: m, t: t, home: home, source: wire.Source{Dir: filepath.Join(home, "shop"), Env: env}}
	l.must(err)
	t.Cleanup(m.Close)
	return l
}

func (l *laptop) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *laptop) inspect(have, trusted string) wire.Inspection {
	l.t.Helper()
	found, err := l.Inspect(l.t.Context(), wire.Inspect{Source: l.source, Have: have, Trusted: trusted})
	l.must(err)
	return found
}

// request returns what the orchestrator would record for a task of the config as it is now.
func (l *laptop) request(task string) *events.Requested {
	config := l.inspect("", "").Config
	i := slices.IndexFunc(config.Catalog.Tasks, func(t wire.Task) bool { return t.Name == task })
	if i < 0 {
		l.t.Fatalf("there is no task %s in %+v", task, config.Catalog)
	}
	return &events.Requested{
		Kind: events.KindTask, Project: config.Project, Dir: config.Root, Config: config.Digest, Runner: "just", Task: task, Argv: config.Catalog.Tasks[i].Argv,
	}
}

// A recording is an execution's output. It calls printed, if that is set, at each write.
type recording struct {
	streams [2]bytes.Buffer
	printed func()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (r *recording) Writer(stream int) io.Writer {
	return writerFunc(func(p []byte) (int, error) {
		if r.printed != nil {
			r.printed()
		}
		return r.streams[stream].Write(p)
	})
}

func (*recording) Close() (streams [2]events.Stream, err error) { return streams, nil }

// expect runs an execution, checks its status, and returns its end and its standard output.
func (l *laptop) expect(ctx context.Context, req *events.Requested, out *recording, want events.Status) (events.Finished, string) {
	l.t.Helper()
	assignment := wire.Assignment{ID: events.NewID(), Requested: req, Sandbox: events.SandboxFull, Inputs: wire.Inputs{Source: l.source}}
	end := l.Execute(ctx, assignment, out, nil, func([]events.Denial) {})
	if end.Status != want {
		l.t.Fatalf("%s ended as %s instead of %s: %s\n%s", req.Task, end.Status, want, end.Reason, &out.streams[frame.Stderr])
	}
	return end, out.streams[frame.Stdout].String()
}

func (l *laptop) run(req *events.Requested, want events.Status) (events.Finished, string) {
	l.t.Helper()
	return l.expect(l.t.Context(), req, new(recording), want)
}

func TestAnInspectionSendsOnlyNewConfigAndEvaluatesOnlyTrustedConfig(t *testing.T) {
	l := newLaptop(t, "test:\n")
	first := l.inspect("", "")
	if first.Config.Evaluated || l.inspect(first.ID, "").Config != nil {
		t.Error("untrusted config was evaluated, or was sent twice")
	}
	trusted := l.inspect(first.ID, first.Config.Digest)
	if trusted.Config == nil || !trusted.Config.Evaluated {
		t.Fatalf("trusted config came as %+v", trusted.Config)
	}
	fixture.Write(t, l.source.Dir, fixture.Files{"justfile": "edited:\n"})
	if edited := l.inspect(trusted.ID, first.Config.Digest).Config; edited == nil || edited.Evaluated || edited.Digest == first.Config.Digest {
		t.Errorf("edited config came as %+v", edited)
	}
}

func TestATaskEndsWithItsProcessesExitCode(t *testing.T) {
	l := newLaptop(t, "good:\n  @echo hello\nbad:\n  @exit 3\n")
	if _, stdout := l.run(l.request("good"), events.Succeeded); stdout != "hello\n" {
		t.Errorf("it printed %q", stdout)
	}
	if end, _ := l.run(l.request("bad"), events.Failed); *end.ExitCode != 3 {
		t.Errorf("its exit code is %d", *end.ExitCode)
	}
}

func TestNothingRunsOnceItsConfigOrItsApprovedTreeHasChanged(t *testing.T) {
	const justfile = "test:\n  @echo ran\n"
	l := newLaptop(t, justfile)
	plain, approved := l.request("test"), l.request("test")
	prepared, err := l.Prepare(t.Context(), wire.Prepare{Source: l.source})
	l.must(err)
	approved.Approval = &events.Approval{Tree: prepared.Tree, Repository: prepared.Repository}
	l.run(approved, events.Succeeded)

	fixture.Write(t, l.source.Dir, fixture.Files{"main.c": "edited"})
	l.run(plain, events.Succeeded)
	_, afterCode := l.run(approved, events.Rejected)
	fixture.Write(t, l.source.Dir, fixture.Files{"justfile": justfile + "other:\n"})
	_, afterConfig := l.run(plain, events.Rejected)
	if afterCode+afterConfig != "" {
		t.Errorf("the rejected executions printed %q and %q", afterCode, afterConfig)
	}
}

func TestATaskReadsOutsideItsProjectOnlyWithAGrant(t *testing.T) {
	l := newLaptop(t, "peek:\n  @cat ../notes/plan\n")
	req := l.request("peek")
	l.run(req, events.Failed)
	req.Grants.Read = []string{filepath.Join(l.home, "notes")}
	if _, stdout := l.run(req, events.Succeeded); stdout != "the plan" {
		t.Errorf("it printed %q", stdout)
	}
}

func TestASecretReachesItsTaskAndNotItsOutput(t *testing.T) {
	const value = "made-up-value"
	l := newLaptop(t, "deploy:\n  @echo \"$KEY\" has ${#KEY} letters\n")
	req := l.request("deploy")
	req.Grants.Secrets = []string{"KEY"}
	l.run(req, events.Errored) // It is not set yet.
	l.must(l.Config.Secrets.Set(req.Project, "KEY", value))
	if _, stdout := l.run(req, events.Succeeded); strings.Contains(stdout, value) || !strings.Contains(stdout, "has 13 letters") {
		t.Errorf("it printed %q", stdout)
	}
}

func TestAnInterruptedTaskEndsAsItsCauseSays(t *testing.T) {
	l := newLaptop(t, "serve:\n  @echo ready; exec sleep 60\n")
	for cause, want := range map[error]events.Status{context.Canceled: events.Cancelled, machine.ErrStopping: events.Cancelled, machine.ErrCutOff: events.Lost} {
		ctx, interrupt := context.WithCancelCause(t.Context())
		l.expect(ctx, l.request("serve"), &recording{printed: func() { interrupt(cause) }}, want)
	}
}
