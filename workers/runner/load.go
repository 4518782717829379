package runner

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
)

// Options adjusts [Registry.Load].
type Options struct {
	// Chosen holds, by runner, an absolute main file that replaces the one in the root.
	Chosen map[string]string
	// Watch records everything that the result depends on.
	Watch *files.Watch
}

// Choose asks each runner which main file a source means, for [Options.Chosen].
func (r Registry) Choose(w *files.Watch, root string, source wire.Source, settings wire.Env) (map[string]string, error) {
	chosen := map[string]string{}
	for _, spec := range r {
		if spec.Choose == nil {
			continue
		}
		main, err := spec.Choose(w, root, source, settings)
		if err != nil {
			return nil, err
		}
		chosen[spec.Name] = main
	}
	return chosen, nil
}

// Load finds the files that define the project's tasks, and lists the tasks. It runs no project
// code. What is wrong with a runner or its config is that runner's Problem in the catalog; the
// error is for a host that cannot run programs.
func (r Registry) Load(ctx context.Context, host Host, opts Options) (*Config, error) {
	p := r.newProject(host, opts)
	c := &Config{project: p}
	for _, spec := range r {
		if err := c.load(ctx, spec); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(c.reports, func(a, b report) int { return strings.Compare(a.Name, b.Name) })
	c.steering = p.markSteeringDotenv()
	c.Files = p.listFiles()
	c.whole = p.Call(func(*FoundFile) bool { return true })
	c.guarded = p.Call(func(f *FoundFile) bool { return !f.Foreign })
	c.Catalog = c.catalog()
	return c, ctx.Err()
}

// ForShell returns a config with no files and no tasks, whose calls can start the runners' programs.
// It reads nothing that the project has a say in, and starts no process.
func (r Registry) ForShell(ctx context.Context, host Host, watch *files.Watch) (*Config, error) {
	p := r.newProject(host, Options{Watch: watch})
	for _, spec := range r {
		runner := spec.New(p)
		if preparer, ok := runner.(ShellPreparer); ok {
			preparer.FindForShell()
		}
		if _, err := p.prepare(ctx, spec, runner, false); err != nil {
			return nil, err
		}
	}
	return &Config{project: p, whole: p.Base, guarded: p.Base}, nil
}

func (r Registry) newProject(host Host, opts Options) *Project {
	p := &Project{
		Host: host, Watch: cmp.Or(opts.Watch, new(files.Watch)), Files: map[string]*FoundFile{}, Base: Call{Env: wire.Env{}},
		chosen: opts.Chosen, offline: wire.Env{},
	}
	if home := host.Env["HOME"]; filepath.IsAbs(home) {
		p.Home = files.Real(home)
	}
	for _, spec := range r {
		maps.Copy(p.offline, spec.Offline)
	}
	return p
}

// prepare makes a runner's program part of every call. It returns the program, or "" if there is none.
func (p *Project) prepare(ctx context.Context, spec Spec, r Runner, used bool) (program string, err error) {
	program = p.locate(ctx, spec.Name, used)
	p.runners = append(p.runners, loaded{spec: spec, runner: r, program: program})
	if program == "" {
		return "", nil
	}
	p.showProgram(spec.Name, program)
	return program, r.Prepare(&p.Base)
}

// load has one runner read the project, and adds its report if the project uses it.
func (c *Config) load(ctx context.Context, spec Spec) error {
	p := c.project
	r := spec.New(p)
	main, findErr := r.Find()
	program, err := p.prepare(ctx, spec, r, main != "")
	if err != nil {
		return err
	}
	if main == "" && findErr == nil {
		return nil
	}
	rep := report{Runner: wire.Runner{Name: spec.Name, File: p.Name(main)}}
	err = spec.missing()
	if program != "" {
		rep.Version, err = p.Version(ctx, spec, program)
	}
	rep.unfit = err != nil || findErr != nil
	if err == nil && (findErr == nil || errors.Is(findErr, ErrSyntax)) {
		rep.listing, err = r.List(ctx, program)
		rep.unfit = rep.unfit || errors.Is(err, ErrUnknownKey)
	}
	if findErr != nil { // the files are not all known, so nothing may run
		// The runner's own message for broken config is better than ours.
		rep.listing, err = Listing{}, cmp.Or(err, findErr)
	}
	for _, f := range p.Files {
		rep.foreign = rep.foreign || f.Foreign && f.Role != events.RoleData
	}
	if err := rep.fail(err); err != nil {
		return err
	}
	c.reports = append(c.reports, rep)
	return nil
}

// A report is what one runner made of the project.
type report struct {
	wire.Runner
	listing Listing
	// foreign is set if the runner read a foreign file, which any text of its own may then quote.
	foreign bool
	// unfit is set if the program is missing or too old, or the files that it reads are not all known.
	unfit bool
}

// fail makes err the runner's problem, or returns it if the host is at fault.
func (r *report) fail(err error) error {
	const maxMessageBytes = 4096
	if host, ok := errors.AsType[HostError](err); ok {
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
