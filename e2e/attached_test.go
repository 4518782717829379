package e2e

import (
	"bufio"
	"cmp"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// pipelines are lines of bash, in which x stands for runclerk exec, with all that they must print.
var pipelines = []struct{ line, stdout, stderr string }{
	{line: `x -c 'echo out; echo err >&2; exit 3'; echo $?`, stdout: "out\n3\n", stderr: "err\n"},
	{line: `x -c 'kill -USR2 $$'; echo $?`, stdout: "140\n"},
	{line: `x -c 'echo $0 ${SHELL##*/}; nothing'; echo $?`, stdout: "bash bash\n127\n", stderr: "bash: line 1: nothing: command not found\n"},
	{line: `x -c 'for i in $(seq 500); do echo $i; echo -$i >&2; done' 2>&1 | cmp - <(seq 500 | sed 'p; s/^/-/')`},
	{line: `x printf '%s|' $'\xff\n' '' '$HOME' "'"`, stdout: "\xff\n||$HOME|'|"},
	{line: `x -c 'exec > >(tac); seq 3'; RUNCLERK_SESSION=late x -c 'seq 2 > >(tac)'`, stdout: "3\n2\n1\n2\n1\n"},
	{line: `for m in 077 000 022; do umask $m; x -c umask; RUNCLERK_SESSION=masks x -c 'touch new; stat -c %a new; rm new'; done`, stdout: "0077\n600\n0000\n666\n0022\n644\n"},

	{line: `printf 'a\0b' | x cat`, stdout: "a\x00b"},
	{line: `x cat <sub/file; x readlink /proc/self/fd/0 </dev/null`, stdout: "text/dev/null\n"},
	{line: `: | x wc -c; x head -c 3 </dev/zero | wc -c`, stdout: "0\n3\n"},
	{line: `head -c 20000000 /dev/urandom >../random; cat ../random | x cat | cmp - ../random`},
	{line: `yes | x head -1; echo ${PIPESTATUS[@]}`, stdout: "y\n141 0\n"},
	{line: `mkfifo ../fifo; x echo ends <>../fifo`, stdout: "ends\n"},
	{line: `coproc x -c 'echo ask; read a; echo got $a'; exec 7<&${COPROC[0]}; read -u 7; echo yes >&${COPROC[1]}; cat <&7`, stdout: "got yes\n"},

	{line: `x yes | head -1; echo ${PIPESTATUS[@]}`, stdout: "y\n141 0\n"},
	{line: `x -c 'yes; echo goes on >&2' | head -1; echo ${PIPESTATUS[@]}`, stdout: "y\n0 0\n", stderr: "goes on\n"},

	{line: `cd link; x -c 'echo ${PWD##*/}; basename "$(pwd -P)"'`, stdout: "link\nsub\n"},
	{
		line: `x -C gone true 2>&1 | grep -c 'no such file.*nothing was run'; echo ${PIPESTATUS[0]}`, stdout: "1\n125\n",
	},
}

func TestAttachedCommands(t *testing.T) {
	w := execWorld(t, "", files{"sub/file": "text"})
	checkAttached(t, w)
	throughLink := `ln -s "$PWD" ../alias; cd ../alias/sub; "$0" exec -c 'cat $PWD/file; echo; pwd'`
	if got := w.finish(w.program("/bin/bash", "-c", throughLink, w.binary)); got.stdout != "text\n"+w.path("../alias/sub")+"\n" {
		t.Errorf("through a symlink to the project: %+v", got)
	}
	if limit := w.timeLimit("last"); limit != 0 {
		t.Errorf("an attached command has a time limit of %d ms", limit)
	}
	if w.timeLimit(strings.TrimSpace(w.must("exec", "--detach", "true"))) == 0 {
		t.Error("a detached command has no time limit")
	}

	// Output that the limit cuts is an exact start, and the caller fails.
	w.write(files{"runclerk.toml": "[exec]\noutput = '1MiB'\n"})
	w.trust()
	got := w.sh("printf start; yes")
	if want := ("start" + strings.Repeat("y\n", 1<<19))[:1<<20]; got.stdout != want || got.code != 125 {
		t.Errorf("got %d bytes and the exit code %d", len(got.stdout), got.code)
	}
	contains(t, got.stderr, "output limit", "raise output under [exec]")
}

func TestAttachedCommandsOnATeamServer(t *testing.T) {
	c := newCrew(t, files{"runclerk.toml": "project = 'shop'\n[exec]\n", "sub/file": "text"})
	c.commit()
	c.worker("one")
	c.bob.trust()
	checkAttached(t, c.alice.world)

	cmd, _ := c.alice.startCommand("echo ready; cat")
	id := c.alice.show("last").ID
	reviewer := c.bob.direct()
	_, feedErr := reviewer.Feed(t.Context(), wire.Feed{ID: id, Data: []byte("not alice's")})
	_, signalErr := reviewer.Signal(t.Context(), wire.Signal{ID: id, Serial: 1, Name: wire.SignalTerminate})
	if !wire.Is(feedErr, wire.Forbidden) || !wire.Is(signalErr, wire.Forbidden) {
		t.Errorf("another actor's input gets %v, and their signal %v", feedErr, signalErr)
	}
	check(t, cmd.Process.Signal(syscall.SIGTERM))
	_ = cmd.Wait()
}

func checkAttached(t *testing.T, w *world) {
	check(t, w.program("/bin/ln", "-s", "sub", "link").Run())
	for _, p := range pipelines {
		got := w.finish(w.program("/bin/bash", "-c", `x() { "$0" exec "$@"; }; `+p.line, w.binary))
		if got != (outcome{p.stdout, p.stderr, 0}) {
			t.Errorf("%s\n got %#v", p.line, got)
		}
	}

	for signal, name := range map[syscall.Signal]string{syscall.SIGINT: "INT", syscall.SIGTERM: "TERM", syscall.SIGHUP: "HUP", syscall.SIGQUIT: "QUIT"} {
		// The shell runs its trap only once its child has ended, so the whole group must get the signal.
		cmd, out := w.startCommand("ulimit -c 0; trap 'echo trapped; exit 7' " + name + "; sh -c 'echo ready; exec sleep 600'")
		check(t, cmd.Process.Signal(signal))
		rest, err := io.ReadAll(out)
		check(t, err)
		_ = cmd.Wait()
		if code := cmd.ProcessState.ExitCode(); string(rest) != "trapped\n" || code != 7 {
			t.Errorf("after SIG%s it printed %q, and its exit code is %d", name, rest, code)
		}
	}

	checkInterruptEndsAScript(t, w)

	cmd, _ := w.startCommand("echo ready; cat; echo took it for the end of its input")
	check(t, cmd.Process.Kill())
	_ = cmd.Wait()
	record := w.await(w.show("last").ID, events.Cancelled)
	contains(t, record.Reason, "went away")
	if printed := w.must("logs", record.ID); printed != "ready\n" {
		t.Errorf("the command of a killed caller printed %q", printed)
	}
}

// Ctrl-C reaches a script and its child, and the script goes on unless the signal has ended the child.
func checkInterruptEndsAScript(t *testing.T, w *world) {
	script := w.program("/usr/bin/env", "--default-signal=INT", "bash", "-c", `"$0" exec -c 'echo ready; exec sleep 600'; echo goes on`, w.binary)
	script.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	out := w.awaitFirstLine(script)
	check(t, syscall.Kill(-script.Process.Pid, syscall.SIGINT))
	rest, err := io.ReadAll(out)
	_ = script.Wait()
	if len(rest) > 0 || err != nil {
		t.Errorf("after an interrupt the script printed %q: %v", rest, err)
	}
}

// startCommand starts runclerk exec with an open stdin, and returns once the command has printed its first line.
func (w *world) startCommand(text string) (*exec.Cmd, io.Reader) {
	w.t.Helper()
	cmd := w.command("exec", "-c", text)
	return cmd, w.awaitFirstLine(cmd)
}

// awaitFirstLine starts a program with an open stdin, and returns its output after the first line.
func (w *world) awaitFirstLine(cmd *exec.Cmd) io.Reader {
	w.t.Helper()
	_, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	check(w.t, cmp.Or(inErr, outErr, cmd.Start()))
	out := bufio.NewReader(stdout)
	_, err := out.ReadString('\n')
	check(w.t, err)
	return out
}

func (w *world) timeLimit(id string) int64 {
	w.t.Helper()
	id = w.show(id).ID
	for line := range strings.Lines(w.must("audit", "export")) {
		e, err := events.Parse([]byte(strings.TrimSpace(line)))
		if request, ok := e.Data.(*events.Requested); err == nil && ok && e.Subject == id {
			return request.Grants.Limits.TimeoutMS
		}
	}
	w.t.Fatalf("the log has no request for %s", id)
	return 0
}
