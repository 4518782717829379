package scale

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/runclerk/runclerk/events/wire"
)

// A Row is one figure beside its target.
type Row struct {
	Name, Measured, Target string
	Met                    bool
}

// Measure fills a store in workDir, and measures the binary on it. Times are those of whole commands.
func Measure(ctx context.Context, binary, workDir string, executions int) ([]Row, error) {
	b := &bench{ctx: ctx, binary: binary, dir: workDir}
	if err := Fill(ctx, b.data(), executions); err != nil {
		return nil, err
	}
	defer func() { _ = b.command(context.WithoutCancel(ctx), "stop").Run() }() // It fails only if there is no daemon to stop.
	b.startUp()
	b.queries()
	b.verify()
	b.rebuild(executions)
	return b.rows, b.err
}

// A bench keeps its first error, and does nothing after that.
type bench struct {
	ctx         context.Context
	binary, dir string
	rows        []Row
	err         error
}

func (b *bench) data() string { return filepath.Join(b.dir, "data") }

func (b *bench) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, b.binary, args...)
	cmd.Dir, cmd.Env = b.dir, []string{"RUNCLERK_HOME=" + b.data(), "HOME=" + b.dir, "PATH=" + os.Getenv("PATH")}
	return cmd
}

// run returns how long a command took.
func (b *bench) run(stdout io.Writer, args ...string) time.Duration {
	if b.err != nil {
		return 0
	}
	var stderr bytes.Buffer
	cmd := b.command(b.ctx, args...)
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	began := time.Now()
	if err := cmd.Run(); err != nil {
		b.err = fmt.Errorf("runclerk %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return time.Since(began)
}

func ask[T any](b *bench, args ...string) (value T) {
	var out bytes.Buffer
	b.run(&out, args...)
	if b.err == nil {
		b.err = json.Unmarshal(out.Bytes(), &value)
	}
	return value
}

func (b *bench) status() wire.Status { return ask[wire.Status](b, "status", "--json") }

func median(measure func(round int) time.Duration) time.Duration {
	times := make([]time.Duration, 5)
	for i := range times {
		times[i] = measure(i)
	}
	slices.Sort(times)
	return times[len(times)/2]
}

func (b *bench) under(name string, took, target time.Duration) {
	b.rows = append(b.rows, Row{name, took.Round(100 * time.Microsecond).String(), "under " + target.String(), took < target})
}

// memory reports a field of the daemon's /proc/PID/status.
func (b *bench) memory(name, field string, targetMiB int) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.status().PID))
	var kib int
	if _, value, _ := strings.Cut(string(text), field+":"); err == nil {
		_, err = fmt.Sscan(value, &kib)
	}
	if b.err == nil {
		b.err = err
	}
	b.rows = append(b.rows, Row{name, fmt.Sprintf("%d MiB", kib>>10), fmt.Sprintf("under %d MiB", targetMiB), kib < targetMiB<<10})
}

func (b *bench) startUp() {
	b.under("start-up", median(func(int) time.Duration {
		b.run(nil, "stop")
		return b.run(nil, "status")
	}), 300*time.Millisecond)
	b.under("start-up after a crash", median(func(int) time.Duration {
		// A new event leaves JetStream's saved index behind the log, as any real crash does.
		_ = b.command(b.ctx, "run", "no-such-task").Run() // It is refused, and that is the event.
		if pid := b.status().PID; b.err == nil {
			b.err = syscall.Kill(pid, syscall.SIGKILL)
		}
		return b.run(nil, "status")
	}), time.Second)
	b.memory("daemon, idle", "VmRSS", 128)
}

// queries asks about another day in each round, so that no cache has the answer.
func (b *bench) queries() {
	daysAgo := func(round int) string { return fmt.Sprintf("%dd", 170-30*round) }
	var slowest time.Duration
	var which string
	for _, filter := range []string{
		"", "--status failed", "--status lost", "--status running", "--task test", "--task deploy", "--actor admin", "--project /src/search",
		"--since DAY", "--until DAY", "--at DAY", "--at DAY --status running", "--status succeeded --until DAY",
		"--status lost --task deploy --actor admin --project /src/search --since DAY", "--refusals", "--refusals --actor admin --until DAY", "--trust",
	} {
		took := median(func(round int) time.Duration {
			return b.run(nil, strings.Fields("history "+strings.ReplaceAll(filter, "DAY", daysAgo(round)))...)
		})
		if took > slowest {
			slowest, which = took, filter
		}
	}
	b.under(strings.TrimSpace("slowest history filter: history "+which), slowest, 30*time.Millisecond)
	b.under("show", median(func(round int) time.Duration {
		id := ask[wire.Record](b, "history", "--json", "--limit", "1", "--until", daysAgo(round)).ID
		return b.run(nil, "show", id[len(id)/2:])
	}), 30*time.Millisecond)
}

func (b *bench) verify() {
	const target = 200_000
	export, err := os.Create(filepath.Join(b.dir, "export.jsonl"))
	if err != nil {
		b.err = err
		return
	}
	defer os.Remove(export.Name())
	defer export.Close()
	b.run(export, "audit", "export")
	count := float64(b.status().Log.Seq)
	rate := func(name string, took time.Duration) {
		perSecond := count / took.Seconds()
		b.rows = append(b.rows, Row{name, fmt.Sprintf("%.0f events a second", perSecond), fmt.Sprintf("at least %d", target), perSecond >= target})
	}
	rate("verify an export", b.run(nil, "audit", "verify", export.Name()))
	rate("verify the store, with its output", b.run(nil, "audit", "verify"))
}

func (b *bench) rebuild(executions int) {
	b.run(nil, "stop")
	b.run(nil, "status")
	b.under("rebuild", b.run(nil, "audit", "rebuild"), time.Duration(executions)*30*time.Microsecond)
	b.memory("daemon, at its peak while rebuilding", "VmHWM", 300)
}
