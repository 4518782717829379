// Package client is the one way in which front ends reach an orchestrator. It finds or starts the
// daemon, and when the connection breaks it reconnects and asks again: every request can be
// repeated safely. It holds no policy.
package client

import (
	"context"
	"maps"
	"path/filepath"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
)

// A Dialer connects to an orchestrator.
type Dialer interface {
	Dial(context.Context) (rpc.Peer, error)
}

// A Client is safe for concurrent use. It connects when it is first used.
type Client struct {
	dialer Dialer
	lookup func(string) (string, bool)
	env    wire.Env
	team   bool
	files  Files

	dialing sync.Mutex
	peer    rpc.Peer

	mu     sync.Mutex
	passed map[string]map[string]*string // by folder and task: the variables that it was last granted
}

// New returns a client whose commands carry variables from the given environment.
func New(dialer Dialer, lookup func(string) (string, bool)) *Client {
	return &Client{dialer: dialer, lookup: lookup, files: noFiles{}, env: wire.Forwarded(lookup), passed: map[string]map[string]*string{}}
}

// Source returns the source of the project at or above an absolute path, as this caller sees it.
func (c *Client) Source(dir string) wire.Source {
	safe, _ := c.lookup("MISE_SAFE")
	return wire.Source{Dir: dir, Env: c.env, Safe: safe != "" && safe != "0" && safe != "false" && safe != "no"}
}

// Connect connects now, if the client is not connected.
func (c *Client) Connect(ctx context.Context) (rpc.Peer, error) {
	c.dialing.Lock()
	defer c.dialing.Unlock()
	if c.peer.Conn != nil && !c.peer.Conn.IsClosed() {
		return c.peer, nil
	}
	peer, err := c.dialer.Dial(ctx)
	if err == nil {
		c.peer = peer
	}
	return peer, err
}

// Close ends the connection. It cancels nothing.
func (c *Client) Close() {
	c.dialing.Lock()
	defer c.dialing.Unlock()
	if c.peer.Conn != nil {
		c.peer.Conn.Close()
	}
}

// patience is how long a request is repeated while there is no orchestrator to answer it.
const (
	patience     = 30 * time.Second
	teamPatience = 15 * time.Second // It outlasts a cluster's election.
)

// Call sends one request, and returns its reply or a [*wire.Error].
func Call[Req, Resp any](ctx context.Context, c *Client, op wire.Op[Req, Resp], req Req) (resp Resp, err error) {
	if err := c.send(ctx, &req); err != nil {
		return resp, err
	}
	// JSON would replace the invalid bytes, and so name another folder.
	if sourced, ok := any(&req).(wire.Sourced); ok && !c.team && !utf8.ValidString(sourced.SourceField().Dir) {
		return resp, wire.Errorf(wire.NoProject, "the path %q is not UTF-8 text, so it cannot be recorded: rename that folder", sourced.SourceField().Dir)
	}
	var deadline time.Time
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		var peer rpc.Peer
		peer, err = c.Connect(ctx)
		if err == nil {
			resp, err = attempt(ctx, c, peer, op, req)
		}
		if deadline.IsZero() && c.team {
			deadline = time.Now().Add(teamPatience)
		} else if deadline.IsZero() {
			deadline = time.Now().Add(patience)
		}
		if !wire.Is(err, wire.Unavailable) || time.Now().After(deadline) {
			return resp, err
		}
		select {
		case <-ctx.Done():
			return resp, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// Run submits a task. It returns once the command is durable, or later if its look waits.
func (c *Client) Run(ctx context.Context, run wire.Run) (wire.View, error) {
	return submit(ctx, c, wire.OpRun, &run, &run.Submission, run.Task)
}

// Exec submits a shell command, as [Client.Run] does a task.
func (c *Client) Exec(ctx context.Context, exec wire.Exec) (wire.View, error) {
	return submitExec(ctx, c, wire.OpExec, exec)
}

func submitExec[Resp any](ctx context.Context, c *Client, op wire.Op[wire.Exec, Resp], exec wire.Exec) (Resp, error) {
	exec.Source.ForShell = true // It decides which folder is sent to a team server.
	return submit(ctx, c, op, &exec, &exec.Submission, "[exec]")
}

// Install submits an install, as [Client.Run] does a task.
func (c *Client) Install(ctx context.Context, install wire.Install) (wire.View, error) {
	return submit(ctx, c, wire.OpInstall, &install, &install.Submission, "")
}

// Rerun submits an earlier execution's command again.
func (c *Client) Rerun(ctx context.Context, rerun wire.Rerun) (wire.View, error) {
	rerun.Source.Dir = "" // It has the files that its original had, so none are sent.
	return submit(ctx, c, wire.OpRerun, &rerun, &rerun.Submission, rerun.Of)
}

// submit sends a command. If the orchestrator asks for variables that the task is granted, it sends the command again
// with those. No other variable leaves the caller, apart from the forwarded ones.
func submit[Req, Resp any](ctx context.Context, c *Client, op wire.Op[Req, Resp], req *Req, s *wire.Submission, task string) (Resp, error) {
	if s.ID == "" {
		s.ID = events.NewID()
	}
	var none Resp
	if err := c.send(ctx, req); err != nil {
		return none, err
	}
	if s.Source.Remote() && filepath.IsAbs(s.Source.Dir) {
		if err := c.files.Expect(s.ID, s.Source.Dir); err != nil {
			return none, err
		}
	}
	key := s.Source.Dir + "\x00" + task
	c.mu.Lock()
	s.Passed = c.passed[key]
	c.mu.Unlock()
	for round := 0; ; round++ {
		resp, err := Call(ctx, c, op, *req)
		if !wire.Is(err, wire.EnvNeeded) || round == 3 {
			if err != nil && !wire.Is(err, wire.Unavailable) && ctx.Err() == nil {
				c.files.Forget(s.ID)
			}
			return resp, err
		}
		passed := map[string]*string{}
		maps.Copy(passed, s.Passed)
		for _, name := range wire.AsError(err).Names {
			passed[name] = nil
			if value, set := c.lookup(name); !utf8.ValidString(value) {
				return none, wire.Errorf(wire.InvalidRequest, "the variable %s, which the task is granted, is not UTF-8 text: unset it, or pass its value in a file", name)
			} else if set {
				passed[name] = &value
			}
		}
		c.mu.Lock()
		s.Passed, c.passed[key] = passed, passed
		c.mu.Unlock()
	}
}
