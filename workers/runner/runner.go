// Package runner knows the task runners, just and mise: which files define a project's tasks,
// what those tasks are, and how to start one. It asks the real programs, always through a [Host],
// and never re-implements them. It decides nothing about who may run what.
package runner

import (
	"context"
	"fmt"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// A Call is one run of a runner program.
type Call struct {
	Argv   []string // Argv[0] is absolute
	Env    wire.Env // added to the base environment, and replacing what that has
	Mounts []sandbox.Mount
	Pins   []sandbox.Pin
	// ConfigOnly leaves the project folder unmounted, so that only Pins show in it.
	ConfigOnly bool
}

// A Host is where a project's runners run.
type Host struct {
	Root    string   // the project's folder: absolute and free of symlinks
	Env     wire.Env // the caller's travelling variables
	Scratch string   // a folder of the worker's, per project, that only this package writes or mounts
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
	Abs     string
	Content []byte
}

// Options adjusts [Load].
type Options struct {
	Justfile string // an explicit justfile, absolute; else it is found in the root
	// Watch records everything that the result depends on.
	Watch *tree.Watch
}

// A Config is a project's task definitions at one moment. It is immutable.
type Config struct {
	Files   []File
	Catalog wire.Catalog
}

// IsRoot reports whether dir holds a justfile, mise config or a mise task folder.
// The user's global mise config does not count.
func IsRoot(w *tree.Watch, dir string) bool { return false }

// Load finds the files that define the project's tasks, and lists the tasks. It runs no project code.
func Load(ctx context.Context, host Host, opts Options) (*Config, error) { return &Config{}, nil }

// Evaluate returns the config with its catalog's templates evaluated, which runs project code.
func (c *Config) Evaluate(ctx context.Context, host Host) (*Config, error) { return c, nil }

// Command returns the call that runs a task's Argv with its bound arguments.
func (c *Config) Command(argv []string) (Call, error) { return Call{}, nil }

// Mise returns the call for any other mise command. Safe keeps it from running project code.
func (c *Config) Mise(safe bool, args ...string) (Call, error) { return Call{}, nil }

// MiseStore returns the user's own mise data folder.
func (c *Config) MiseStore() string { return "" }

// Missing returns NAME@VERSION for each tool that the task needs and that is not installed.
func (c *Config) Missing(runner, task string) []string { return nil }
