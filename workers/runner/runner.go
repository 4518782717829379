// Package runner finds the files that define a project's tasks, lists those tasks, and builds the
// call that starts one. It does so through a [Runner] for each task runner in a [Registry].
//
// It must not know any one runner's files, variables or syntax: each has a package below this one,
// and package builtin lists them. It starts programs only through a [Host], and decides nothing
// about who may run what.
package runner

import (
	"context"
	"errors"
	"slices"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
)

// A Spec is what a runner declares about itself, whatever the project.
type Spec struct {
	Name       string // of its program, and in the catalog
	MinVersion string // the first version that has all that we rely on
	Website    string // where to get it
	Files      FileNames

	// Obeys reports whether a variable changes what the runner executes.
	// A dotenv file that sets one needs trust.
	Obeys func(variable string) bool
	// Offline keeps the runner itself off the network. Every task gets these variables.
	Offline wire.Env
	// Store, if set, returns the folder of a user's installed tools, free of symlinks.
	Store func(wire.Env) string

	// IsRoot reports whether the runner's config makes a folder the root of a project.
	IsRoot func(w *files.Watch, dir string) bool
	// Choose, if set, returns the absolute main file that the caller or the project's settings file
	// puts in place of the root's own, or "". It fails if they may not name that file.
	Choose func(w *files.Watch, root string, source wire.Source, settings wire.Env) (string, error)
	// New returns the runner for one reading of a project. It reads no file yet.
	New func(*Project) Runner
}

// FileNames are the usual names of a runner's config, for callers that cannot afford [Registry.Load].
// Trust never rests on them: it covers what [Runner.Find] adds.
type FileNames struct {
	Main      string                 // the usual main file, which is valid when empty
	IsConfig  func(name string) bool // for a file in the root or in one of Folders
	Folders   []string               // below the root
	Local     []string               // personal files, which may lie in any folder of the project
	Inherited []string               // files that count in a folder above the project too
}

// A Runner is one task runner, reading one project. [Registry.Load] calls its methods in this order.
type Runner interface {
	// Find adds the files that the runner reads to the project, and starts no process. It returns
	// the main one, or "" if the project does not use this runner.
	Find() (main string, err error)
	// Prepare adds what the runner's program needs to the call that all others are made from. It is
	// called even if the project does not use this runner, since any task may start any runner.
	Prepare(base *Call) error
	// List asks the program for the tasks, and runs no project code. It may add more files.
	List(ctx context.Context, program string) (Listing, error)
	// Templates says how the templates in the files that this runner added use variables.
	Templates(own []*FoundFile) Templates
}

// A ToolManager is a [Runner] that installs programs, which may include the runners after it.
type ToolManager interface {
	// Which returns the path of a program that it installed, free of symlinks, or "".
	Which(ctx context.Context, name string) string
	// IsShim reports whether a program, free of symlinks, only forwards to an installed one.
	IsShim(program string) bool
}

// A ShellPreparer is a [Runner] whose program needs more than Prepare alone gives it, when a shell starts it.
type ShellPreparer interface {
	// FindForShell is called in place of Find. It adds the user's own config, and reads none of the project's.
	FindForShell()
}

// A Listing is one runner's tasks.
type Listing struct {
	// Tasks each have an Argv that starts with the runner's name.
	Tasks []wire.Task
	// Warnings names what the config defines and we do not offer. They quote no file.
	Warnings []string
	// Missing holds, by task, the tools that it needs and that are not installed.
	Missing map[string][]string
	// Check returns a [*quoting.Refusal] unless the values for one of the tasks stay text.
	Check func(context.Context, *Trial) error
	// Advice returns the change to a task with which a parameter takes any text.
	Advice func(wire.Parameter) string
	// Evaluate, if set, lists again with project code run. It may be set although listing failed.
	Evaluate func(context.Context, Host) (Listing, error)
}

var (
	// ErrSyntax marks a file that [Runner.Find] could not parse. The program is then asked all the
	// same, for its own message.
	ErrSyntax = errors.New("invalid syntax")
	// ErrUnknownKey marks a setting that [Runner.List] does not understand. The program is then not
	// run for any purpose, since it might read a file that nobody has trusted.
	ErrUnknownKey = errors.New("which runclerk does not know and which may name a file or a task")
)

// A Registry holds the runners that a project may use. A [ToolManager] comes before the others.
type Registry []Spec

// IsRoot reports whether any runner's config makes dir the root of a project.
func (r Registry) IsRoot(w *files.Watch, dir string) bool {
	return slices.ContainsFunc(r, func(s Spec) bool { return s.IsRoot(w, dir) })
}

// Stores returns the folders in which the runners keep the tools of a user with these variables.
func (r Registry) Stores(env wire.Env) (stores []string) {
	for _, s := range r {
		if s.Store != nil {
			stores = append(stores, s.Store(env))
		}
	}
	return stores
}
