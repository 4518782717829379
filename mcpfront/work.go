package mcpfront

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

const (
	// defaultWait ends before the 60 s after which many clients give up.
	defaultWait = 45 * time.Second
	maxWait     = 24 * time.Hour
	// progressInterval is how often new output is sent as progress. silence is the longest time between two
	// notifications, since some clients time out a call that sends none.
	progressInterval = 500 * time.Millisecond
	silence          = 10 * time.Second
)

type projectArg struct {
	Project string `json:"project,omitempty" jsonschema:"Another project than the session's."`
}

type waitArg struct {
	WaitSecs *float64 `json:"wait_secs,omitempty" jsonschema:"Seconds to wait for the outcome. Default 45."`
}

type startArgs struct {
	projectArg
	waitArg
	sizeArg
	Key string `json:"idempotency_key,omitempty" jsonschema:"Repeating a key returns the first execution and starts no other."`
}

type runTaskArgs struct {
	Task string `json:"task" jsonschema:"A name from list."`
	Args []word `json:"args,omitempty" jsonschema:"The task's arguments, a word each."`
	startArgs
}

type runArgs struct {
	TaskName    string            `json:"task_name" jsonschema:"A name from list."`
	Args        map[string]values `json:"args,omitempty" jsonschema:"Values by parameter name; an array for a variadic one."`
	Content     map[string]string `json:"content,omitempty" jsonschema:"Any text. The task gets each entry as the variable TASK_MCP_CONTENT_<KEY>."`
	TimeoutSecs *float64          `json:"timeout_secs,omitempty" jsonschema:"Seconds after which the task is killed. Default: the project's setting, else 60."`
	startArgs
}

type execArgs struct {
	Command     string   `json:"command"`
	Cwd         string   `json:"cwd,omitempty" jsonschema:"Absolute, or relative to the project's root, which is the default."`
	TimeoutSecs *float64 `json:"timeout_secs,omitempty" jsonschema:"Seconds after which it is killed."`
	startArgs
}

type installArgs struct {
	Tool    string `json:"tool" jsonschema:"Such as node, or conda:just."`
	Version string `json:"version,omitempty" jsonschema:"Default: the configured one, else the latest."`
	startArgs
}

type waitArgs struct {
	idArgs
	Cursor string `json:"cursor,omitempty" jsonschema:"From an earlier result."`
	waitArg
	sizeArg
}

func (w waitArg) duration(fallback time.Duration) (time.Duration, error) {
	if w.WaitSecs == nil {
		return fallback, nil
	}
	if *w.WaitSecs < 0 {
		return 0, wire.Errorf(wire.InvalidRequest, "wait_secs cannot be negative: 0 returns at once")
	}
	return time.Duration(min(*w.WaitSecs, maxWait.Seconds()) * float64(time.Second)), nil
}

func (c *call) runTask(ctx context.Context, args runTaskArgs) (*mcp.CallToolResult, error) {
	return c.start(ctx, args.startArgs, func(s wire.Submission) (wire.View, error) {
		return c.client.Run(ctx, wire.Run{Submission: s, Task: args.Task, Words: strs(args.Args)})
	})
}

func (c *call) run(ctx context.Context, args runArgs) (*mcp.CallToolResult, error) {
	run := wire.Run{Task: args.TaskName, ByName: true, Named: map[string][]string{}, Content: args.Content}
	for name, given := range args.Args {
		if given != nil {
			run.Named[name] = strs(given)
		}
	}
	var err error
	if run.TimeoutMS, err = timeoutMS(args.TimeoutSecs); err != nil {
		return nil, err
	}
	return c.start(ctx, args.startArgs, func(s wire.Submission) (wire.View, error) {
		run.Submission = s
		return c.client.Run(ctx, run)
	})
}

func (c *call) exec(ctx context.Context, args execArgs) (*mcp.CallToolResult, error) {
	timeout, err := timeoutMS(args.TimeoutSecs)
	if err != nil {
		return nil, err
	}
	return c.start(ctx, args.startArgs, func(s wire.Submission) (wire.View, error) {
		return c.client.Exec(ctx, wire.Exec{Submission: s, Command: []byte(args.Command), Cwd: args.Cwd, TimeoutMS: timeout})
	})
}

// timeoutMS reads timeout_secs. It returns zero if that was left out.
func timeoutMS(secs *float64) (int64, error) {
	if secs == nil {
		return 0, nil
	}
	const year = 365 * 24 * 60 * 60
	ms := int64(min(*secs, year) * 1000)
	if ms <= 0 {
		return 0, wire.Errorf(wire.InvalidRequest, "timeout_secs must be more than 0: leave it out for the default")
	}
	return ms, nil
}

func (c *call) installTool(ctx context.Context, args installArgs) (*mcp.CallToolResult, error) {
	return c.start(ctx, args.startArgs, func(s wire.Submission) (wire.View, error) {
		return c.client.Install(ctx, wire.Install{Submission: s, Tool: args.Tool, Version: args.Version})
	})
}

// start submits work and waits for it. Short work takes a single round trip.
func (c *call) start(ctx context.Context, args startArgs, submit func(wire.Submission) (wire.View, error)) (*mcp.CallToolResult, error) {
	handover, fallback := handoverOf(ctx), defaultWait
	if handover != nil {
		fallback = handoverWait
	}
	wait, err := args.duration(fallback)
	if err != nil {
		return nil, err
	}
	source, err := c.source(ctx, args.Project)
	if err != nil {
		return nil, err
	}
	shape, deadline := args.shape(), time.Now().Add(wait)
	first := shape.look
	first.WaitMS = min(wait, progressInterval).Milliseconds()
	view, err := submit(c.submission(source, args.Key, first))
	if err != nil {
		return nil, err
	}
	shape.look.ID = view.Execution.ID
	// Return at once: the agent has to tell a person what the execution waits for.
	if view.Execution.Status == events.AwaitingApproval || view.Stuck {
		return c.outcome(ctx, view, shape)
	}
	if view, err = c.await(ctx, view, shape.look, deadline); err != nil {
		return nil, err
	}
	if handover != nil && !view.Execution.Status.Final() {
		*handover = view.Execution
	}
	return c.outcome(ctx, view, shape)
}

func (c *call) wait(ctx context.Context, args waitArgs) (*mcp.CallToolResult, error) {
	wait, err := args.duration(defaultWait)
	if err != nil {
		return nil, err
	}
	shape, deadline := args.shape(), time.Now().Add(wait)
	if shape.look.From, err = wire.ParseCursor(args.Cursor); err != nil {
		return nil, err
	}
	view, err := c.find(ctx, args.idArgs, &shape)
	if err == nil {
		view, err = c.await(ctx, view, shape.look, deadline)
	}
	if err != nil {
		return nil, err
	}
	return c.outcome(ctx, view, shape)
}

// await returns the view that look gives once the execution is over, the deadline has passed, or
// the server is closing. Meanwhile it sends the newest output as progress.
func (c *call) await(ctx context.Context, view wire.View, look wire.Look, deadline time.Time) (wire.View, error) {
	if view.Execution.Status.Final() || !time.Now().Before(deadline) {
		return view, nil
	}
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(c.closing, stop)()
	poll, step := wire.Look{ID: look.ID, From: look.From}, wire.MaxWait
	if c.progress != nil {
		poll.Bytes, poll.Tail, step = 1000, 10, progressInterval
	}
	began, notified := time.Now(), time.Time{}
	for next := time.Duration(0); time.Now().Before(deadline); next = step {
		poll.WaitMS = min(next, time.Until(deadline)+time.Millisecond).Milliseconds()
		now, err := c.client.Look(waiting, poll)
		if waiting.Err() != nil || err == nil && now.Execution.Status.Final() {
			break
		} else if err != nil {
			return now, wire.Errorf(wire.AsError(err).Code, "execution %s was started, but waiting for it failed: %v", look.ID, err)
		}
		poll.From = now.Next
		newest := strings.TrimRight(display.EndLine(now.Output[0].String())+now.Output[1].String(), "\n")
		if c.progress != nil && (newest != "" || time.Since(notified) > silence) {
			notified = time.Now()
			// A client that cannot be told has gone, and ctx says so.
			_ = c.request.GetSession().(*mcp.ServerSession).NotifyProgress(ctx, &mcp.ProgressNotificationParams{
				ProgressToken: c.progress, Progress: time.Since(began).Seconds(), Message: cmp.Or(newest, now.Waiting, string(now.Execution.Status)),
			})
		}
	}
	return c.client.Look(ctx, look)
}

// cancelWait outlasts the grace between TERM and KILL.
const cancelWait = 15 * time.Second

func (c *call) cancel(ctx context.Context, args idArgs) (*mcp.CallToolResult, error) {
	shape := sizeArg{}.shape()
	if _, err := c.find(ctx, args, &shape); err != nil {
		return nil, err
	}
	look := shape.look
	look.WaitMS = cancelWait.Milliseconds()
	view, err := client.Call(ctx, c.client, wire.OpCancel, look)
	if err != nil {
		return nil, err
	}
	c.client.NoteUnsettled(&view)
	return c.present(ctx, view, shape)
}
