package main

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/runclerk/runclerk/e2e/fixture"
)

func shellCommands(l *lab) {
	l.write("runclerk.toml", "[defaults]\nnetwork = ['registries']\n\n[exec]\n")
	l.write("justfile", recipe("flood", "cat log.txt"))
	l.write(".gitignore", "log.txt\n")
	l.commit()
	l.trust()
	session := l.in("project", "RUNCLERK_SESSION=bench")

	alone, joined := l.running(binary(), "exec", "-c", "true"), session.running(binary(), "exec", "-c", "true")
	if codex := nativeCodex(); codex == "" {
		note("`runclerk exec -c true`", "%s; `make clients` installs its peer, Codex", ms(medians(200, alone)[0]))
	} else {
		t := medians(200, alone, joined, l.running(codex, "sandbox", "--", "bash", "-c", "true"), l.running(binary(), "version"))
		atMost("`runclerk exec -c true`, as a whole process", t[0], 0.33, "`codex sandbox`", t[2])
		atMost("the same, in a session", t[1], 0.33, "`codex sandbox`", t[2])
		note("its floor: `runclerk version`", "%s", ms(t[3]))
	}

	t := medians(500, l.ours().calling("exec", `{"command":"true"}`), l.running("bash", "-c", "true"))
	under(fmt.Sprintf("what `exec` through MCP adds to bare bash (%s)", ms(t[1])), t[0]-t[1], 2500*time.Microsecond)

	l.write("log.txt", logText(100e6))
	t = medians(5, l.draining("exec", "-c", "cat log.txt"), l.draining("run", "flood"))
	atMost("100 MB through `exec` to a pipe", t[0], 1, "a task's output", t[1])

	idleSessions(l)
}

// nativeCodex returns Codex's own program, without the Node script that starts it, or "".
func nativeCodex() string {
	found := got(filepath.Glob(filepath.Join(fixture.Checkout(), ".tools/clients/node_modules/@openai/codex-*/vendor/*/bin/codex")))
	if len(found) == 0 {
		return ""
	}
	return found[0]
}

// draining returns a function that runs a command, and reads its output from a pipe.
func (l *lab) draining(args ...string) func() {
	return func() {
		cmd := l.command(binary(), args...)
		cmd.Stdout = io.Discard
		must(cmd.Run())
	}
}

func idleSessions(l *lab) {
	const sessions, limitMiB = 20, 10
	l.cli("stop")
	l.cli("exec", "-c", "true")
	daemon := l.status().PID
	before := privateBytes(daemon)
	for i := range sessions {
		l.in("project", fmt.Sprint("RUNCLERK_SESSION=idle", i)).cli("exec", "-c", "echo kept >/tmp/file")
	}
	each := float64(privateBytes(daemon)-before) / sessions / (1 << 20)
	verdict("20 idle sessions", fmt.Sprintf("%.1f MiB each", each), "under 10 MiB each", each < limitMiB)
}

// privateBytes sums the memory of a process and its children, without the pages of the binary, which they share.
func privateBytes(pid int) (total int64) {
	for _, process := range got(procfs.AllProcs()) {
		stat, statErr := process.Stat()
		status, statusErr := process.NewStatus()
		if statErr == nil && statusErr == nil && slices.Contains([]int{stat.PID, stat.PPID}, pid) { // Others may end meanwhile.
			total += int64(status.RssAnon + status.RssShmem + status.VmPTE)
		}
	}
	return total
}
