package machine_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/holder"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/machine"
)

// greet sends a greeting to every visitor. Sessions run this test binary as `$SERVER greet PORT GREETING`.
func greet(l net.Listener, greeting string) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		fmt.Fprint(conn, greeting)
		conn.Close()
	}
}

func serveGreeting(port, greeting string) {
	if l, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
		greet(l, greeting)
	}
	os.Exit(1)
}

// A conversation runs shell commands in one session.
type conversation struct {
	*laptop
	name   string
	id     string // of each of its executions
	shared wire.SharedSandbox
}

func (l *laptop) converse(name string, grants events.Grants) *conversation {
	self, err := os.Executable()
	l.must(err)
	grants.Read = append(grants.Read, self)
	return &conversation{laptop: l, name: name, id: events.NewID(), shared: wire.SharedSandbox{Grants: grants}}
}

func (c *conversation) execute(ctx context.Context, script string, out *recording) events.Finished {
	config := c.inspect("", "").Config
	req := &events.Requested{Kind: events.KindExec, Project: config.Project, Dir: config.Root, Config: config.Digest, Session: c.name, Grants: c.shared.Grants}
	script = "set -e; SERVER=" + c.shared.Grants.Read[0] + `; fetch() { until cat 2>/dev/null </dev/tcp/127.0.0.1/$1; do sleep 0.01; done 2>/dev/null; }; ` + script
	inputs := wire.Inputs{Source: c.source, Command: []byte(script)}
	if c.name != "" {
		inputs.Shared = &c.shared
	}
	return c.Execute(ctx, wire.Assignment{ID: c.id, Requested: req, Sandbox: events.SandboxFull, Inputs: inputs}, out, nil, func([]events.Denial) {})
}

// sh runs a script that must succeed, and returns what it printed.
func (c *conversation) sh(script string) string {
	c.t.Helper()
	var out recording
	if end := c.execute(c.t.Context(), script, &out); end.Status != events.Succeeded {
		c.t.Fatalf("%q ended as %s: %s\n%s", script, end.Status, end.Reason, &out.streams[frame.Stderr])
	}
	return strings.TrimSpace(out.streams[frame.Stdout].String())
}

func (c *conversation) prints(script, want string) {
	c.t.Helper()
	if got := c.sh(script); got != want {
		c.t.Errorf("%q printed %q, want %q", script, got, want)
	}
}

func (l *laptop) eventually(what string, condition func() bool) {
	l.t.Helper()
	deadline := time.After(20 * time.Second)
	for tick := time.Tick(2 * time.Millisecond); !condition(); {
		select {
		case <-tick:
		case <-deadline:
			l.t.Fatalf("never true: %s", what)
		}
	}
}

// hostPort returns a listener on the host's loopback, and its port.
func (l *laptop) hostPort() (net.Listener, string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	l.must(err)
	l.t.Cleanup(func() { listener.Close() })
	_, port, err := net.SplitHostPort(listener.Addr().String())
	l.must(err)
	return listener, port
}

func (l *laptop) visit(port string) string {
	conn, err := net.Dial("tcp", "127.0.0.1:"+port)
	l.must(err)
	defer conn.Close()
	greeting, err := io.ReadAll(conn)
	l.must(err)
	return string(greeting)
}

func TestTwoSessionsServeOnOnePort(t *testing.T) {
	l := newLaptop(t, "")
	taken, port := l.hostPort()
	number, _ := strconv.Atoi(port)
	grants := events.Grants{Listen: []uint16{uint16(number)}}
	one, two := l.converse("one", grants), l.converse("two", grants)
	one.sh("$SERVER greet " + port + " one &") // The host's port is taken, which fails nothing.
	l.converse("", grants).sh("true")
	taken.Close()
	two.sh("setsid nohup $SERVER greet " + port + " two &")
	two.prints("fetch "+port, "two")
	one.prints("fetch "+port, "one")
	if got := l.visit(port); got != "one" {
		t.Errorf("the host reached %q, and not the session that took the port last", got)
	}
	l.EndSession("one")
	if got := l.visit(port); got != "two" {
		t.Errorf("the host reached %q, and not the session that is left", got)
	}
}

func TestABackgroundProcessKeepsItsNetworkGrant(t *testing.T) {
	l := newLaptop(t, "")
	database, port := l.hostPort()
	go greet(database, "rows")
	c := l.converse("one", events.Grants{Network: []string{"127.0.0.1:" + port}})
	c.sh(`(until test -e /tmp/go; do sleep 0.01; done; fetch ` + port + ` >/tmp/direct
		exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}; printf 'CONNECT 127.0.0.1:` + port + ` HTTP/1.1\r\nHost: x\r\n\r\n' >&3
		tail -c 4 <&3 >/tmp/proxied; touch /tmp/done) &`)
	c.prints(`touch /tmp/go; until test -e /tmp/done; do sleep 0.01; done; cat /tmp/direct /tmp/proxied`, "rowsrows")
	if end := c.execute(t.Context(), "fetch "+port, new(recording)); len(end.Hosts) != 1 || end.Hosts[0].Connections != 1 {
		t.Errorf("a command's record has the hosts %+v", end.Hosts)
	}
}

func TestASessionEndsWithItsLastHolder(t *testing.T) {
	l := newLaptop(t, "")
	c := l.converse("one", events.Grants{})
	var clients []*exec.Cmd
	for range 2 {
		client := exec.CommandContext(t.Context(), "sleep", "600")
		l.must(client.Start())
		clients, c.shared.Holder = append(clients, client), holder.Of(client.Process.Pid)
		c.sh("sleep 600 &")
	}
	kill := func(client *exec.Cmd) {
		_ = client.Process.Kill()
		_ = client.Wait()
	}
	kill(clients[0])
	temp := c.sh("echo $TMPDIR")
	if live := l.Sessions(); len(live) != 1 || live[0].Processes != 2 || live[0].TempDir != temp {
		t.Fatalf("got %+v", live)
	}
	end := c.execute(t.Context(), "echo; sleep 600", &recording{printed: func() { kill(clients[1]) }})
	if end.Status != events.Cancelled || !strings.Contains(end.Reason, "client had exited") {
		t.Errorf("a running command ended as %s: %s", end.Status, end.Reason)
	}
	l.eventually("the session has ended", func() bool { return !l.HasSessions() && !files.IsDir(temp) })
}

func TestShrunkGrantsEndWhatRunsButKeepTheTempFolder(t *testing.T) {
	l := newLaptop(t, "")
	c := l.converse("one", events.Grants{})
	c.sh("echo kept >$TMPDIR/file; sleep 600 &")
	for _, step := range []struct {
		network   []string
		processes int
	}{{[]string{"example.test"}, 1}, {nil, 0}} {
		c.shared.Grants.Network = step.network
		c.prints("cat $TMPDIR/file", "kept")
		if got := l.Sessions()[0].Processes; got != step.processes {
			t.Errorf("with network %q there are %d processes", step.network, got)
		}
	}
}

func TestACommandThatStartedBeforeTrustWasWithdrawnJoinsNoSession(t *testing.T) {
	l := newLaptop(t, "")
	c := l.converse("one", events.Grants{})
	_, err := l.NarrowSessions(t.Context(), wire.NarrowSessions{Project: l.inspect("", "").Config.Project, Running: []string{c.id}})
	l.must(err)
	if end := c.execute(t.Context(), "sleep 600 &", new(recording)); end.Status != events.Rejected {
		t.Errorf("it ended as %s: %s", end.Status, end.Reason)
	}
	l.converse("one", events.Grants{}).sh("true")
}

func TestASessionGoesOnAfterItsHelperIsKilled(t *testing.T) {
	l := newLaptop(t, "")
	c := l.converse("one", events.Grants{})
	namespace := c.sh("echo kept >$TMPDIR/file; sleep 600 & readlink /proc/self/ns/pid")
	children, err := procfs.AllProcs()
	l.must(err)
	for _, child := range children {
		stat, _ := child.Stat()
		if link, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", child.PID)); stat.PPID == os.Getpid() && link == namespace {
			l.must(syscall.Kill(child.PID, syscall.SIGKILL))
		}
	}
	l.eventually("a command runs in a new sandbox", func() bool {
		return c.execute(t.Context(), `grep -q kept $TMPDIR/file; test -z "$(grep -lx sleep /proc/*/comm)"`, new(recording)).Status == events.Succeeded
	})
}

func TestAStartRemovesOnlyTheTempFoldersOfFormerSessions(t *testing.T) {
	l := newLaptop(t, "")
	used := l.converse("one", events.Grants{}).sh("echo $TMPDIR")
	ahead := files.SessionTemp(l.Config.DataDir, "two", l.source.Dir)
	l.must(files.MakeSessionTemp(ahead))
	l.must(os.WriteFile(ahead+"/note", []byte("early"), 0o600))
	_, err := machine.New(l.Config) // as after a crash
	l.must(err)
	if files.IsDir(used) {
		t.Error("the former session's folder is left")
	}
	l.converse("two", events.Grants{}).prints("cat $TMPDIR/note", "early")
}

func TestTheLongestUnusedSessionMakesRoom(t *testing.T) {
	l := newLaptop(t, "")
	l.Config.MaxSessions = 2
	l.converse("busy", events.Grants{}).sh("sleep 600 &")
	l.converse("idle", events.Grants{}).sh("true")
	l.converse("new", events.Grants{}).sh("sleep 600 &")
	if live := l.Sessions(); len(live) != 2 || live[0].Name != "busy" || live[1].Name != "new" {
		t.Errorf("got %+v", live)
	}
	if end := l.converse("more", events.Grants{}).execute(t.Context(), "true", new(recording)); !strings.Contains(end.Reason, "sessions end") {
		t.Errorf("one too many ended as %s: %s", end.Status, end.Reason)
	}
}
