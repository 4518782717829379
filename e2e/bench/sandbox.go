package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/redact"
	"github.com/runclerk/runclerk/workers/sandbox"
)

func sandboxCost(l *lab) {
	if bwrap, err := exec.LookPath("bwrap"); err != nil {
		note("what the sandbox adds", "not measured: bubblewrap is not installed")
	} else {
		pool := sandbox.NewHelperPool(1)
		defer pool.Close()
		view := sandbox.View{Level: events.SandboxFull, Mounts: []sandbox.Mount{{Path: l.dir, Writable: true}}}
		t := medians(300, l.running("/bin/true"), func() {
			got(pool.Run(context.Background(), view, sandbox.Command{Argv: []string{"/bin/true"}, Dir: l.dir, Stdout: io.Discard, Stderr: io.Discard}))
		}, l.running(bwrap, "--unshare-all", "--die-with-parent", "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc", "--symlink", "usr/lib", "/lib",
			"--symlink", "usr/lib64", "/lib64", "--symlink", "usr/bin", "/bin", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", l.dir, l.dir, "/bin/true"))
		atMost("what the sandbox adds to a process", t[1]-t[0], 0.25, "what bubblewrap adds", t[2]-t[0])
	}

	l.write("go.mod", "module example.com/warm\n\ngo 1.22\n")
	for i := range 4 {
		l.write(fmt.Sprintf("p%d/p_test.go", i), "package p\n\nimport (\n\t\"strings\"\n\t\"testing\"\n)\n\n"+
			"func TestJoin(t *testing.T) {\n\tif strings.Join([]string{\"a\", \"b\"}, \"\") != \"ab\" {\n\t\tt.Fail()\n\t}\n}\n")
	}
	l.write("justfile", recipe("test", "go test -count=1 ./..."))
	l.commit()
	l.trust()
	ours := l.ours().calling("run_task", `{"task":"test","wait_secs":600}`)
	t := medians(15, ours, l.running(tool("just"), "test"))
	atMost("a warm go test", t[0], 1.05, "outside", t[1])
}

func masking(l *lab) {
	var names, secrets []string
	for i := range 20 {
		names, secrets = append(names, fmt.Sprintf("SECRET_%d", i)), append(secrets, rand.Text())
	}
	text := []byte(logText(100e6))
	took := medians(5, func() {
		mask := redact.NewWriter(io.Discard, secrets)
		for rest := text; len(rest) > 0; rest = rest[min(len(rest), 64<<10):] {
			got(mask.Write(rest[:min(len(rest), 64<<10)]))
		}
		must(mask.Flush())
	})[0]
	speed := float64(len(text)) / 1e6 / took.Seconds()
	verdict("masking 20 secrets", fmt.Sprintf("%.0f MB/s", speed), "above 500 MB/s", speed > 500)

	l.in("logs").write("log.txt", string(text))
	l.write("justfile", recipe("flood", "for i in 1 2 3 4 5; do cat ../logs/log.txt; done"))
	l.write("runclerk.toml", "[tasks.flood]\nread = ['../logs']\nsecrets = ['"+strings.Join(names, "', '")+"']\n")
	l.trust()
	for i, name := range names {
		set := l.command(binary(), "secret", "set", name)
		set.Stdin = strings.NewReader(secrets[i])
		must(set.Run())
	}
	id := strings.TrimSpace(l.cli("run", "--detach", "flood"))
	wait := l.ours().calling("wait", fmt.Sprintf(`{"task_id":%q}`, id))
	began := time.Now()
	l.cli("approve", "--yes", id)
	wait()
	speed = 5 * float64(len(text)) / 1e6 / time.Since(began).Seconds()
	verdict("a task's output, masked, hashed and synced", fmt.Sprintf("%.0f MB/s", speed), "above 500 MB/s", speed > 500)
}
