package machine

import (
	"context"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/denial"
	"github.com/runclerk/runclerk/workers/runner/mise"
)

// A kind is how the machine treats one kind of execution. Nothing else on a worker tests an [events.Kind].
type kind struct {
	run runFunc
	// writesProject says that it may change the project's files.
	writesProject bool
	// usesRunner says that it is a task of a runner's, so that its tools must be installed and its
	// arguments must pass the runner's check.
	usesRunner bool
	// isShell says that it is told its folder and its shell, as by a shell that starts another.
	isShell bool
	// grace is how long its other processes may take to end after the main one.
	grace time.Duration
	// grantSource is for the denials, which propose a grant.
	grantSource denial.GrantSource
}

// A runFunc does the work of a prepared execution. It starts each process with [execution.run].
type runFunc func(context.Context, *execution) error

// kindOf returns the zero kind for one that this build does not know.
func kindOf(name events.Kind) kind {
	switch name {
	case events.KindTask:
		return kind{run: runTask, writesProject: true, usesRunner: true}
	case events.KindExec:
		return kind{run: runExec, isShell: true, grace: shellGrace, writesProject: true, grantSource: denial.GrantSource{Table: "exec"}}
	case events.KindInstall:
		return kind{run: runInstall, grantSource: denial.GrantSource{Table: "install", DefaultHosts: true}}
	}
	return kind{}
}

// CanRun reports whether [Machine.Execute] takes executions of a kind.
func CanRun(name events.Kind) bool { return kindOf(name).run != nil }

func runTask(ctx context.Context, x *execution) error {
	if x.request.Runner == wire.CommandRunner {
		return x.workspace.limitDisk(ctx, x, callProgram)
	}
	return x.workspace.limitDisk(ctx, x, callRunner)
}

func callRunner(ctx context.Context, x *execution) error {
	call, err := x.config.Command(x.request.Argv)
	if err == nil {
		_, err = x.run(ctx, call)
	}
	return err
}

func runInstall(ctx context.Context, x *execution) error {
	tool := wire.Tool{Name: x.request.Task, Version: x.request.Version}
	installed, exitCode, err := mise.Install(ctx, x.project.host(), x.config, x.level, tool, x.run)
	if err != nil {
		return err
	}
	x.end.ExitCode = &exitCode
	if exitCode == 0 {
		x.end.Installed = &events.Installed{Version: installed.Version, Path: installed.Path}
	}
	return nil
}
