// Package runner knows the task runners, just and mise: which files define a project's tasks,
// what those tasks are, and how to start one. It asks the real programs, always through a [Host],
// and never re-implements them. It decides nothing about who may run what.
package runner

import (
	"context"
	"fmt"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// A Call is one run of a runner program.
type Call struct {
	Argv   []string // Argv[0] is absolute
	Env    wire.Env // added to the base environment, and replacing what that has
	Mounts []sandbox.Mount
	Pins   []sandbox.Pin
	// ConfigOnly leaves the project folder unmounted, so that only Pins show in it. At a sandbox
	// level that cannot pin, the host ignores it.
	ConfigOnly bool
}

// A Host is where a project's runners run.
type Host struct {
	Root    string   // the project's folder: absolute and free of symlinks
	Env     wire.Env // the caller's travelling variables
	Scratch string   // a folder of the worker's, per project, that only this package writes or mounts
	// TaskRoot is where tasks see Root, if that is another path.
	TaskRoot string
	// Exec runs a call in the sandbox, in Root, with the project read-only, no network, a private
	// HOME at the real home's path, the caller's PATH folders and toolchains read-only, and a base
	// environment of only PATH, HOME, USER, LANG, TZ, TMPDIR and toolchain variables.
	// A non-zero exit is an [*ExitError].
	Exec func(context.Context, Call) (stdout []byte, err error)
}

// An ExitError reports that a runner program ran and failed.
type ExitError struct {
	Code   int
	Stderr string
}

func (e *ExitError) Error() string { return fmt.Sprintf("exit code %d: %s", e.Code, e.Stderr) }

// A File is a config file with the bytes that its digest is of.
type File struct {
	events.File
	Abs     string // free of symlinks
	Content []byte
	// Foreign marks a file outside the project that the project's config or a symlink chose. It may
	// be any file of the user's, so until the config is trusted only a person may see its content.
	Foreign bool
}

// Options adjusts [Load].
type Options struct {
	Justfile string // an explicit justfile, absolute; else it is found in the root
	// Watch records everything that the result depends on.
	Watch *files.Watch
}

// A runner is one task runner, at work on one project. To add one, list it in [Load].
type runner interface {
	about() about
	// find adds the files that the runner reads to the project, and starts no process. It returns
	// the main one, or "" if the project does not use this runner.
	find() (main string, err error)
	// locate returns the runner's program, or "" if there is none.
	locate(ctx context.Context) string
	// list asks the program for the tasks, and runs no project code. It may find more files.
	list(ctx context.Context, program string) (listing, error)
	// equip adds what the program needs to a call. Any task may start any runner.
	equip(call *Call) error
}

type about struct {
	name    string
	oldest  string // the first version that has all that we rely on
	install string // where to get it
}

// A listing is one runner's tasks.
type listing struct {
	tasks []wire.Task
	// warnings names what the config defines and we do not offer. They quote no file.
	warnings []string
	// missing holds, by task, the tools that it needs and that are not installed.
	missing map[string][]string
	// check returns a refusal unless the values for one of the tasks stay text.
	check func(context.Context, *trial) error
	// advice returns the change to a task with which a parameter takes any text.
	advice func(wire.Parameter) string
	// evaluate, if set, lists again with project code run. It may be set although listing failed.
	evaluate func(context.Context, Host) (listing, error)
}
