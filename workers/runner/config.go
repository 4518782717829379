package runner

import (
	"context"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
)

// A Config is a project's task definitions at one moment. It is immutable.
type Config struct {
	Files   []File
	Catalog wire.Catalog

	project  *Project
	reports  []report
	steering []wire.Steering
	trusted  bool
	whole    Call // shows every file
	guarded  Call // shows all but the foreign ones
}

func (c *Config) catalog() wire.Catalog {
	catalog := wire.Catalog{Steering: c.steering}
	for _, r := range c.reports {
		withheld := r.foreign && !c.trusted
		if withheld && r.Problem != nil && r.Problem.Code == wire.InvalidConfig {
			r.Problem = wire.Errorf(wire.InvalidConfig, "%s cannot list its tasks. The config reaches outside the project, so the message, "+
				"which may quote such a file, is withheld until the project is trusted: run %[1]s in the project to see it", r.Name)
		}
		r.Warnings = r.listing.Warnings
		catalog.Runners = append(catalog.Runners, r.Runner)
		if r.Problem != nil {
			continue
		}
		for _, t := range r.listing.Tasks {
			t.Runner = r.Name
			if withheld {
				t = withoutText(t)
			}
			catalog.Tasks = append(catalog.Tasks, t)
		}
	}
	return catalog
}

// withoutText leaves the names that a person needs to judge a task, and drops all free text.
func withoutText(t wire.Task) wire.Task {
	t.Description, t.Question, t.Text, t.Groups = "", "", "", nil
	if t.Closed != "" {
		t.Closed = "the reason may quote a file outside the project, so it is withheld until the project is trusted"
	}
	t.Parameters = slices.Clone(t.Parameters)
	for i := range t.Parameters {
		p := &t.Parameters[i]
		p.Help, p.Pattern, p.Default, p.Choices = "", "", nil, nil
	}
	return t
}

// Evaluate returns the config as it is once a person has trusted its Files: templates evaluated,
// which runs project code, and nothing withheld. It returns c itself if nothing would differ.
func (c *Config) Evaluate(ctx context.Context, host Host) (*Config, error) {
	if c.trusted || !slices.ContainsFunc(c.reports, func(r report) bool { return r.foreign || r.listing.Evaluate != nil }) {
		return c, nil
	}
	out := *c
	out.trusted, out.reports = true, slices.Clone(c.reports)
	for i, r := range c.reports {
		if r.listing.Evaluate == nil {
			continue
		}
		var err error
		evaluated := r
		evaluated.listing, err = r.listing.Evaluate(ctx, host)
		if err := evaluated.fail(err); err != nil {
			return nil, err
		}
		// Evaluation fails for config that needs the network or a missing tool, although the task may well work. The
		// unevaluated listing errs on the strict side, so it is safe to keep.
		if evaluated.Problem == nil || r.Problem != nil {
			evaluated.keepLimits(r.listing.Tasks)
			out.reports[i] = evaluated
		}
	}
	out.Catalog = out.catalog()
	return &out, nil
}

// keepLimits keeps the dependencies and confirmations of the unevaluated tasks. A template can read what a task has
// written, so it may give another answer when the task runs than when it is listed.
func (r *report) keepLimits(unevaluated []wire.Task) {
	before := make(map[string]wire.Task, len(unevaluated))
	for _, t := range unevaluated {
		before[t.Name] = t
	}
	for i := range r.listing.Tasks {
		t := &r.listing.Tasks[i]
		t.Depends = slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.Depends, before[t.Name].Depends))))
		t.Confirm = t.Confirm || before[t.Name].Confirm
	}
}

// Command returns the call that runs a task's Argv with its bound arguments. It does no I/O.
func (c *Config) Command(argv []string) (Call, error) {
	for _, r := range c.Catalog.Runners {
		switch {
		case len(argv) == 0 || r.Name != argv[0]:
		case r.Problem != nil:
			return Call{}, r.Problem
		default:
			return c.whole.With(append([]string{c.project.Program(r.Name)}, argv[1:]...), c.project.offline), nil
		}
	}
	return Call{}, wire.Errorf(wire.UnknownTask, "the project has no runner for the command %.60q", strings.Join(argv, " "))
}

// Direct returns the call of any program, from which the runners can be started with the config as it was read.
func (c *Config) Direct(argv []string) Call { return c.whole.With(argv, c.project.offline) }

// Shell returns the call of a shell, from which the runners can be started. It shows none of the
// config: the shell reads the project's own files as they are, and may edit them.
func (c *Config) Shell(argv []string) Call { return c.project.Base.With(argv, c.project.offline) }

// UsersOwn returns the paths of the files that only the user's own settings bring in.
func (c *Config) UsersOwn() (paths []string) {
	for _, f := range c.project.Files {
		if f.Supplied && !f.Foreign {
			paths = append(paths, f.Path)
		}
	}
	slices.Sort(paths)
	return paths
}

// Program returns the call of a runner's program for a command other than a task. With guard, it
// shows no foreign file before [Config.Evaluate].
func (c *Config) Program(name string, guard bool, args ...string) (Call, error) {
	r := c.project.loaded(name)
	if r.program == "" {
		return Call{}, r.spec.missing()
	}
	for i, rep := range c.reports {
		if rep.Name == name && rep.unfit {
			return Call{}, c.Catalog.Runners[i].Problem
		}
	}
	argv := append([]string{r.program}, args...)
	if !guard || c.trusted {
		return c.whole.With(argv, nil), nil
	}
	for _, f := range c.project.Files {
		if f.Foreign && f.Supplied { // it cannot be hidden, and an error may quote it
			return Call{}, wire.Errorf(wire.Untrusted, "the project's config refers to the user's own %s, so it must be trusted first", f.Path)
		}
	}
	return c.guarded.With(argv, nil), nil
}

// Runner returns the named runner as it read the project, for its own package to consult.
func (c *Config) Runner(name string) Runner { return c.project.loaded(name).runner }

// Missing returns NAME@VERSION, as requested, for each tool that is not installed and that the
// config, the task or one of its dependencies asks for, in an order in which they can be installed.
func (c *Config) Missing(runner, task string) []string {
	for _, r := range c.reports {
		if r.Name == runner {
			return r.listing.Missing[task]
		}
	}
	return nil
}
