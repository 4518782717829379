package e2e

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

func onProgress(handle func(message string)) *mcp.ClientOptions {
	return &mcp.ClientOptions{ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
		handle(req.Params.Message)
	}}
}

func withProgress(tool string, arguments args) *mcp.CallToolParams {
	params := &mcp.CallToolParams{Name: tool, Arguments: arguments}
	params.SetProgressToken("token")
	return params
}

func (a agent) callWithProgress(tool string, arguments args) reply {
	a.t.Helper()
	result, err := a.CallTool(a.t.Context(), withProgress(tool, arguments))
	check(a.t, err)
	return newReply(a.t, result)
}

// followNext makes the call that a result names as the next.
func (a agent) followNext(r reply) reply {
	a.t.Helper()
	tool, rest, _ := strings.Cut(r.Next, " ")
	return a.call(tool, decode[args](a.t, rest[:strings.LastIndexByte(rest, '}')+1]))
}

func TestLifecycleOutputComesBackExactly(t *testing.T) {
	binary := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(binary)
	line := strings.Repeat("0123456789", 1_000_000)
	w := trustedWorld(t, files{"binary": string(binary), "line": line, "justfile": recipes("dump:\n@cat binary >&2; cat line")})
	if got := w.cli("run", "dump"); got.stdout != line || got.stderr != string(binary) {
		t.Errorf("live: %d and %d bytes differ", len(got.stdout), len(got.stderr))
	}
	w.must("stop")
	if w.must("logs", "last", "--stream", "stdout") != line || w.must("logs", "last", "--stream", "stderr") != string(binary) {
		t.Error("the stored output differs")
	}
}

func TestLifecycleATaskOutlivesItsClient(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes(heldRecipe)})
	first := w.agent()
	handle := first.must("run_task", args{"task": "held", "wait_secs": 0.1})
	if handle.Status.Final() || !strings.HasPrefix(handle.Next, "wait ") || !strings.Contains(handle.text, handle.Next) {
		t.Fatalf("a slow task must return a handle: %s", handle.structured)
	}
	w.awaitPrinted(handle.ID, "before")

	// A request that is cancelled ends only the wait.
	ctx, cancel := context.WithCancel(t.Context())
	second := w.agentWith(onProgress(func(string) { cancel() }))
	if _, err := second.CallTool(ctx, withProgress("wait", args{"task_id": handle.ID})); err == nil {
		t.Error("the wait was not cancelled")
	}
	sofar := second.must("wait", args{"task_id": handle.ID, "wait_secs": 0})
	if sofar.Status != events.Running || *sofar.Stdout != "before\n" {
		t.Errorf("got %s", sofar.structured)
	}
	check(t, first.Close())
	check(t, second.Close())

	w.release()
	third := w.agent()
	if rest := third.followNext(sofar); rest.Status != events.Succeeded || *rest.Stdout != "after\n" || rest.Next != "" {
		t.Errorf("wait must return only the new output: %s", rest.structured)
	}
	text, err := third.read("runclerk://executions/" + handle.ID)
	check(t, err)
	if record := decode[wire.Record](t, text); *record.Stdout != "before\nafter\n" {
		t.Errorf("got %s", text)
	}
}

func TestLifecycleProgressCarriesTheNewestOutput(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes("steps:\n@for n in one two; do echo $n; until [ -e $n ]; do sleep 0.05; done; done")})
	var mu sync.Mutex
	var seen []string
	a := w.agentWith(onProgress(func(message string) {
		mu.Lock()
		if message == "one" || message == "two" {
			seen = append(seen, message)
			_ = os.WriteFile(w.path(message), nil, 0o644) // If that fails, the task does not end.
		}
		mu.Unlock()
	}))
	got := a.callWithProgress("run_task", args{"task": "steps"})
	mu.Lock()
	defer mu.Unlock()
	if got.Status != events.Succeeded || *got.Stdout != "one\ntwo\n" || strings.Join(seen, " ") != "one two" {
		t.Errorf("after the notifications %q: %s", seen, got.text)
	}
}

func TestLifecycleAKeyStartsWorkOnce(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes("add n:\n@echo {{n}} >>starts; echo added")})
	call := args{"task": "add", "args": []string{"1"}, "idempotency_key": "k"}
	first := w.agent().must("run_task", call)
	w.must("stop")
	a := w.agent()
	if again := a.must("run_task", call); again.ID != first.ID || *again.Stdout != "added\n" || w.must("run", "--idempotency-key", "k", "add", "1") != "added\n" {
		t.Errorf("got %s", again.text)
	}
	call["args"] = []string{"2"}
	contains(t, a.refused(wire.Conflict, "run_task", call).text, first.ID)
	if got := w.read("starts"); got != "1\n" {
		t.Errorf("these started: %q", got)
	}
}

func TestLifecycleEndsTheWholeTree(t *testing.T) {
	sleep := newSleeper()
	w := trustedWorld(t, files{"justfile": strings.ReplaceAll(recipes(
		"polite:\n@trap 'echo goodbye; exit 1' TERM; SLEEP & wait",
		"stubborn:\n@trap '' TERM; setsid SLEEP & SLEEP",
		"daemon:\n@(setsid SLEEP &); until [ -e released ]; do sleep 0.05; done",
	), "SLEEP", string(sleep))})
	a := w.agent()
	for task, processes := range map[string]int{"polite": 1, "stubborn": 2, "daemon": 1} {
		id := w.detach(task)
		sleep.await(t, processes)
		got := a.must("cancel", args{"task_id": id})
		// just passes the signal on, so the trap may run twice.
		if got.Status != events.Cancelled || sleep.count() > 0 || task == "polite" && !strings.HasPrefix(*got.Stdout, "goodbye\n") {
			t.Errorf("%d processes are left after %s", sleep.count(), got.text)
		}
	}

	id := w.detach("daemon")
	sleep.await(t, 1)
	w.release()
	if got := a.must("wait", args{"task_id": id}); got.Status != events.Succeeded || sleep.count() > 0 {
		t.Errorf("a background child must end with its task: %s", got.text)
	}
	if got := a.must("cancel", args{"task_id": id}); got.Status != events.Succeeded {
		t.Errorf("a late cancel changed the outcome: %s", got.text)
	}

	var stderr bytes.Buffer
	run := w.command("run", "polite")
	run.Stderr = &stderr
	check(t, run.Start())
	sleep.await(t, 1)
	check(t, run.Process.Signal(os.Interrupt))
	_ = run.Wait()
	if run.ProcessState.ExitCode() != 130 || w.show("last").Status != events.Cancelled || sleep.count() > 0 {
		t.Errorf("after Ctrl-C: %s\n%s", run.ProcessState, &stderr)
	}
}

func TestLifecycleTimeouts(t *testing.T) {
	w := trustedWorld(t, files{
		"justfile":      recipes("free:\n@sleep 600", "bound:\n@sleep 600"),
		"mise.toml":     "[settings]\ntask.timeout = '300ms'\n[tasks.own]\nrun = 'sleep 600'\n",
		"runclerk.toml": "[tasks.bound]\ntimeout = '200ms'\n",
	})
	a := w.agent()
	for _, tc := range []struct {
		tool  string
		args  args
		limit string
	}{
		{"run", args{"task_name": "free", "timeout_secs": 0.1}, "100ms"},
		{"run", args{"task_name": "bound", "timeout_secs": 600}, "200ms"},
		{"run_task", args{"task": "bound"}, "200ms"},
		{"run_task", args{"task": "own"}, "300ms"},
	} {
		if got := a.call(tc.tool, tc.args); !got.isError || got.Status != events.TimedOut || !strings.Contains(got.text, "limit of "+tc.limit) {
			t.Errorf("%s %v: %s", tc.tool, tc.args, got.text)
		}
	}
}
