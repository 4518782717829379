package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// A team is a server with a worker in a process of its own. Its lab is a reviewer's shell.
type team struct {
	*lab
	operator *lab
	address  string
	pid      int
}

func (l *lab) background(args ...string) int {
	cmd := l.command(binary(), args...)
	cmd.Stderr = got(os.CreateTemp(l.root, "log"))
	must(cmd.Start())
	l.later(func() {
		_, _ = cmd.Process.Signal(syscall.SIGKILL), cmd.Wait() // Nothing of it is kept.
	})
	return cmd.Process.Pid
}

func until(what string, condition func() bool) {
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			must(fmt.Errorf("gave up waiting until %s", what))
		}
	}
}

func (l *lab) team() *team {
	t := &team{operator: l.in("project", "RUNCLERK_HOME="+filepath.Join(l.root, "server")), address: freeAddress()}
	t.lab, _ = t.member("reviewer", "reviewer")
	worker, _ := t.member("worker", "worker")
	t.pid = t.operator.background("serve", "--listen", t.address, "--slots", "0")
	worker.background("worker")
	until("the worker is there", func() bool { return len(t.status().Workers) > 0 })
	return t
}

func (t *team) member(name, role string) (shell *lab, token string) {
	token = strings.TrimSpace(t.operator.cli("token", "create", name, "--role", role))
	return t.operator.in("project", "RUNCLERK_SERVER=http://"+t.address, "RUNCLERK_TOKEN="+token, "RUNCLERK_HOME="+filepath.Join(t.operator.root, name)), token
}

// An httpAgent is one connection to /mcp. Like the client on stdio, it does the least that it can.
type httpAgent struct {
	net.Conn
	replies *bufio.Reader
	token   string
}

func (t *team) httpAgent(token string) httpAgent {
	conn := got(net.Dial("tcp", t.address))
	return httpAgent{conn, bufio.NewReader(conn), token}
}

func (a httpAgent) send(tool, arguments string) {
	body := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` + toolCall(tool, arguments) + "}"
	got(fmt.Fprintf(a, "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n"+
		"Accept: application/json, text/event-stream\r\nMcp-Protocol-Version: 2025-06-18\r\nContent-Length: %d\r\n\r\n%s", a.token, len(body), body))
}

func (a httpAgent) call(tool, arguments string) {
	a.send(tool, arguments)
	resp := got(http.ReadResponse(a.replies, nil)) //nolint:bodyclose // It is, through got.
	defer resp.Body.Close()
	checkReply(got(io.ReadAll(resp.Body)))
}

func teamHTTP(l *lab) {
	l.write("justfile", recipe("ok", "echo ok"))
	l.commit()
	l.trust()
	t := l.team()
	t.cli("push")
	t.trust()
	_, token := t.member("agent", "agent")
	agent := t.httpAgent(token)
	defer agent.Close()
	took := medians(500, func() { agent.call("run_task", `{"task":"ok"}`) }, l.ours().running("ok"), t.ours().running("ok"))
	atMost("a one-line recipe over HTTP, on a worker in another process", took[0], 1.5, "the local path", took[1])
	note("the same from `runclerk mcp`, which sends the tree first", "%s", ms(took[2]))
}

func teamTree(files int) func(*lab) {
	return func(l *lab) {
		l.write("justfile", recipe("ok", "echo ok"))
		l.populate(files)
		l.commit()
		l.trust()
		t := l.team()
		// A review needs the whole tree on the server, and checked out on the worker.
		began := time.Now()
		t.cli("trust", "--yes")
		first := time.Since(began)
		began = time.Now()
		l.exec("git", "clone", "-q", "--no-local", ".", "../clone")
		atMost(fmt.Sprintf("a first upload and checkout of %d files", files), first, 2, "git clone", time.Since(began))

		edits := 0
		edit := func() {
			edits++
			l.write("src/pkg0/file0.txt", fmt.Sprint(edits))
		}
		took := medians(21, edit, t.ours().running("ok"), edit, l.ours().running("ok"), edit, t.running(binary(), "run", "ok"), edit, l.running(binary(), "run", "ok"))
		limit := time.Duration(files) * 10 * time.Microsecond
		under("what a remote run adds after a one-file edit, from `runclerk mcp`", took[1]-took[3], limit)
		under("the same, as a whole `runclerk run` command", took[5]-took[7], limit)
	}
}

// teamCrowd has each agent queue its share, and then wait on an open request.
func teamCrowd(l *lab) {
	const agents, each = 200, 50
	l.write("justfile", recipe("ok", "echo ok"))
	l.write("runclerk.toml", "[tasks.ok]\npool = 'absent'\n")
	t := l.team()
	t.cli("push")
	t.trust()
	crowd := make(chan string, agents)
	for i := range agents {
		shell, token := t.member(fmt.Sprint("agent", i), "agent")
		shell.ours().calling("logs", "{}")() // It stays connected too.
		first := t.httpAgent(token)
		first.call("list", "{}") // Each actor's first call makes a checkout, which is not what this measures.
		first.Close()
		crowd <- token
	}
	connected := make(chan httpAgent, agents)
	l.later(func() {
		for len(connected) > 0 {
			(<-connected).Close()
		}
	})
	began := time.Now()
	concurrently(agents, agents, func() {
		agent := t.httpAgent(<-crowd)
		defer func() { connected <- agent }()
		for range each {
			agent.call("run_task", `{"task":"ok","wait_secs":0}`)
		}
		agent.send("wait", `{"task_id":"last","wait_secs":600}`)
	})
	note("200 agents queueing at once", "%.0f executions a second", agents*each/time.Since(began).Seconds())
	queued := t.status().Queued
	peak := peakMiB(t.pid)
	verdict(fmt.Sprintf("the server's peak memory, with %d agents on both HTTP and `runclerk mcp`, and %d queued", agents, queued),
		fmt.Sprintf("%d MiB", peak), "under 300 MiB", peak < 300 && queued == agents*each)
}
