package runner

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
)

// A Config is a project's task definitions at one moment. It is immutable.
type Config struct {
	Files   []File
	Catalog wire.Catalog

	project  *project
	mise     *mise
	reports  []report
	steering []wire.Steering
	trusted  bool
	whole    Call // shows every file
	guarded  Call // shows all but the foreign ones
}

// A report is what one runner made of the project.
type report struct {
	wire.Runner
	listing
	// foreign is set if the runner read a foreign file, which any text of its own may then quote.
	foreign bool
	// unfit is set if the program is missing or too old, or the files that it reads are not all known.
	unfit bool
}

// IsRoot reports whether dir holds a justfile, mise config or a mise task folder.
// The user's global mise config does not count.
func IsRoot(w *files.Watch, dir string) bool {
	return len(justfilesIn(w, dir)) > 0 || hasMiseConfig(w, dir)
}

// Load finds the files that define the project's tasks, and lists the tasks. It runs no project
// code. What is wrong with a runner or its config is that runner's Problem in the catalog; the
// error is for a host that cannot run programs.
func Load(ctx context.Context, host Host, opts Options) (*Config, error) {
	p := &project{
		Host: host, watch: cmp.Or(opts.Watch, new(files.Watch)),
		files: map[string]*file{}, programs: map[string]string{}, base: Call{Env: wire.Env{}},
	}
	if home := host.Env["HOME"]; filepath.IsAbs(home) {
		p.home = files.Real(home)
	}
	if opts.Justfile != "" {
		opts.Justfile = filepath.Join(files.Real(filepath.Dir(opts.Justfile)), filepath.Base(opts.Justfile))
	}
	c := &Config{project: p, mise: newMise(p)}
	// mise comes first, since it may be what installed the others.
	p.runners = []runner{c.mise, &just{project: p, explicit: opts.Justfile, mise: c.mise}}
	for _, r := range p.runners {
		if err := c.load(ctx, r); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(c.reports, func(a, b report) int { return strings.Compare(a.Name, b.Name) })
	c.steering = p.markSteeringDotenv()
	c.Files = p.listFiles()
	c.whole = p.call(func(*file) bool { return true })
	c.guarded = p.call(func(f *file) bool { return !f.Foreign })
	c.Catalog = c.catalog()
	return c, ctx.Err()
}

func (c *Config) load(ctx context.Context, r runner) error {
	p, a := c.project, r.about()
	main, findErr := r.find()
	program := r.locate(ctx)
	if program != "" {
		if err := p.adopt(r, program); err != nil {
			return err
		}
	}
	if main == "" && findErr == nil {
		return nil
	}
	rep := report{Runner: wire.Runner{Name: a.name, File: p.name(main)}}
	var err error = a.missing()
	if program != "" {
		rep.Version, err = p.version(ctx, a, program)
	}
	rep.unfit = err != nil || findErr != nil
	if err == nil && (findErr == nil || errors.Is(findErr, errSyntax)) {
		rep.listing, err = r.list(ctx, program)
		rep.unfit = rep.unfit || errors.Is(err, errUnknownKey)
	}
	if findErr != nil { // the files are not all known, so nothing may run
		// The runner's own message for broken config is better than ours.
		rep.listing, err = listing{}, cmp.Or(err, findErr)
	}
	for _, f := range p.files {
		rep.foreign = rep.foreign || f.Foreign && f.Role != events.RoleData
	}
	if err := rep.fail(err); err != nil {
		return err
	}
	c.reports = append(c.reports, rep)
	return nil
}

// errSyntax marks a file that we could not parse.
var errSyntax = errors.New("invalid syntax")

// fail makes err the runner's problem, or returns it if the host is at fault.
func (r *report) fail(err error) error {
	const maxMessageBytes = 4096
	if host, ok := errors.AsType[hostError](err); ok {
		return host.error
	}
	if coded, ok := errors.AsType[*wire.Error](err); ok || err == nil {
		r.Problem = coded
		return nil
	}
	message := err.Error()
	if exit, ok := errors.AsType[*ExitError](err); ok && exit.Stderr != "" {
		message = exit.Stderr
	}
	message = strings.ToValidUTF8(message[:min(len(message), maxMessageBytes)], "")
	r.Problem = wire.Errorf(wire.InvalidConfig, "%s cannot list its tasks: %s", strings.TrimSpace(r.Name+" "+r.Version), strings.TrimSpace(message))
	return nil
}

func (c *Config) catalog() wire.Catalog {
	catalog := wire.Catalog{Steering: c.steering}
	for _, r := range c.reports {
		withheld := r.foreign && !c.trusted
		if withheld && r.Problem != nil && r.Problem.Code == wire.InvalidConfig {
			r.Problem = wire.Errorf(wire.InvalidConfig, "%s cannot list its tasks. The config reaches outside the project, so the message, "+
				"which may quote such a file, is withheld until the project is trusted: run %[1]s in the project to see it", r.Name)
		}
		r.Warnings = r.warnings
		catalog.Runners = append(catalog.Runners, r.Runner)
		if r.Problem != nil {
			continue
		}
		for _, t := range r.tasks {
			if t.Runner = r.Name; withheld {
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
	if c.trusted || !slices.ContainsFunc(c.reports, func(r report) bool { return r.foreign || r.evaluate != nil }) {
		return c, nil
	}
	out := *c
	out.trusted, out.reports = true, slices.Clone(c.reports)
	for i, r := range c.reports {
		if r.evaluate == nil {
			continue
		}
		var err error
		evaluated := r
		evaluated.listing, err = r.evaluate(ctx, host)
		if err := evaluated.fail(err); err != nil {
			return nil, err
		}
		// Config that needs the network, or a tool yet to be installed, fails here and may well
		// work in a task. The unevaluated listing errs on the strict side, so it can stand.
		if evaluated.Problem == nil || r.Problem != nil {
			evaluated.keepLimits(r.tasks)
			out.reports[i] = evaluated
		}
	}
	out.Catalog = out.catalog()
	return &out, nil
}

// keepLimits adds what the unevaluated tasks may run. A template can read what a task has written,
// and so give another answer when mise runs the task than when it lists it.
func (r *report) keepLimits(unevaluated []wire.Task) {
	before := make(map[string]wire.Task, len(unevaluated))
	for _, t := range unevaluated {
		before[t.Name] = t
	}
	for i := range r.tasks {
		t := &r.tasks[i]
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
			return c.whole.with(append([]string{c.project.programs[r.Name]}, argv[1:]...), offline), nil
		}
	}
	return Call{}, wire.Errorf(wire.UnknownTask, "the project has no runner for the command %.60q", strings.Join(argv, " "))
}

// Mise returns the call for any other mise command. Safe keeps it from running project code, and
// from reading foreign files before [Config.Evaluate]. Unlike a task, it may use the network if
// its sandbox has one.
func (c *Config) Mise(safe bool, args ...string) (Call, error) {
	a := c.mise.about()
	program := c.project.programs[a.name]
	if program == "" {
		return Call{}, a.missing()
	}
	for i, r := range c.reports {
		if r.Name == a.name && r.unfit {
			return Call{}, c.Catalog.Runners[i].Problem
		}
	}
	argv := append([]string{program}, args...)
	switch {
	case !safe:
		return c.whole.with(argv, nil), nil
	case c.trusted:
		return c.whole.with(argv, safeMode), nil
	}
	for _, f := range c.project.files {
		if f.Foreign && f.supplied { // it cannot be hidden, and an error may quote it
			return Call{}, wire.Errorf(wire.Untrusted, "the project's config refers to the user's own %s, so it must be trusted first", f.Path)
		}
	}
	return c.guarded.with(argv, safeMode), nil
}

// MiseStore returns the user's own mise data folder, free of symlinks. It may not exist yet.
func (c *Config) MiseStore() string { return c.mise.store }

// Missing returns NAME@VERSION, as requested, for each tool that is not installed and that the
// config, the task or one of its dependencies asks for, in an order in which they can be installed.
func (c *Config) Missing(runner, task string) []string {
	for _, r := range c.reports {
		if r.Name == runner {
			return r.missing[task]
		}
	}
	return nil
}
