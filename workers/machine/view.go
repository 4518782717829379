package machine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A setting is what differs between two runs of one call in one project.
type setting struct {
	level    events.Level
	grants   events.Grants
	writable bool // the project
	// private, if set, is a folder that stands in for all that other executions have written.
	private string
	copy    workspace.Copy // stands in for the project, if there is one
}

// backend says what the sandbox can do.
func (s setting) backend() sandbox.Backend { return sandbox.BackendOf(s.level) }

// A stage is a sandbox that is ready for a command.
type stage struct {
	view sandbox.View
	env  wire.Env
	dir  string
}

// Where a backend that remaps paths shows the runners' own state, and the objects that a private copy borrows.
const (
	runnerFolder    = "/runclerk/runner"
	borrowedObjects = "/runclerk/objects"
)

// stage lays out a sandbox. Of two mounts at one path the later wins, so the protected come last.
func (p *project) stage(call runner.Call, s setting) (stage, error) {
	tools, backend := p.toolchains(), s.backend()
	st := stage{env: maps.Clone(tools.Env), dir: p.place.Root, view: sandbox.View{
		Level: s.level, Owner: p.caches + s.private, Hide: []string{p.machine.Config.DataDir}, Ports: s.grants.Listen,
		Pins: slices.Concat(call.Pins, p.ownPins()), Limits: sandboxLimits(s.grants.Limits),
	}}
	maps.Copy(st.env, call.Env)

	home := p.home
	if s.private != "" {
		home = filepath.Join(s.private, "home")
		if err := os.MkdirAll(home, 0o700); err != nil {
			return st, err
		}
	}
	// A backend that remaps paths shows the private home at the path of the real one. Any other needs
	// HOME to name it, unless the real home will do.
	realHomeIsClosed := backend.Confines && !backend.RemapsPaths && call.Env["HOME"] == ""
	realHomeIsShared := !backend.Confines && s.private != ""
	if st.env["HOME"] == "" || realHomeIsClosed || realHomeIsShared {
		st.env["HOME"] = home
	}
	if call.Env["HOME"] == "" { // An installer brings a home of its own.
		st.mount(sandbox.Mount{Path: st.env["HOME"], Source: home, Writable: true})
	}
	st.mount(tools.Mounts...)
	if !call.ConfigOnly && s.copy.Tree == "" && p.place.Repo.Top != "" && p.place.Repo.Top != p.place.Root {
		st.mount(sandbox.Mount{Path: p.place.Repo.Top})
	}
	if err := p.grant(&st, p.keepBeneath(s.grants, slices.Concat(st.view.Mounts, call.Mounts))); err != nil {
		return st, err
	}
	switch {
	case call.ConfigOnly && !backend.ProtectsFiles:
		st.mount(sandbox.Mount{Path: p.place.Root}) // With no pins to show the config, it is read in place.
	case call.ConfigOnly:
	case s.copy.Tree != "":
		p.showCopy(&st, s)
	default:
		st.mount(sandbox.Mount{Path: p.place.Root, Writable: s.writable})
		p.showRepo(&st, s.writable && s.grants.GitWrite)
	}
	for i, m := range call.Mounts {
		if m.Writable && m.Source == "" && s.private != "" && backend.RemapsPaths {
			m.Source = filepath.Join(s.private, fmt.Sprint("state", i))
			if err := os.MkdirAll(m.Source, 0o700); err != nil {
				return st, err
			}
		}
		st.mount(m)
	}
	if err := p.lendGitSettings(&st, call, s); err != nil {
		return st, err
	}
	if backend.RemapsPaths {
		st.move(p.host().Scratch, runnerFolder)
		st.closeTemp(p.place.Root)
	}
	return st, p.noteWritable(st)
}

// noteWritable must come before a sandbox starts. Nothing in the data directory is on a caller's PATH.
func (p *project) noteWritable(st stage) error {
	if !sandbox.BackendOf(st.view.Level).Confines {
		return nil
	}
	for _, m := range st.view.Mounts {
		if source := cmp.Or(m.Source, m.Path); m.Writable && !files.Within(p.machine.Config.DataDir, source) {
			if err := p.machine.Config.Written.Add(source); err != nil {
				return fmt.Errorf("noting that tasks write %s: %w", source, err)
			}
		}
	}
	return nil
}

// move shows a folder at another path, so that not even the name of the data directory exists.
func (st *stage) move(from, to string) {
	for i, m := range st.view.Mounts {
		if files.Within(from, m.Path) {
			st.view.Mounts[i] = sandbox.Mount{Path: to + m.Path[len(from):], Source: cmp.Or(m.Source, m.Path), Writable: m.Writable}
		}
	}
	for name, value := range st.env {
		if files.Within(from, value) {
			st.env[name] = to + value[len(from):]
		}
	}
}

// closeTemp makes the folders above a project in /tmp read-only, as they are anywhere else. They
// would be part of the private /tmp, and a write beside the project would seem to work and be lost.
func (st *stage) closeTemp(root string) {
	rest, inTemp := strings.CutPrefix(root, "/tmp/")
	first, _, nested := strings.Cut(rest, "/")
	top := "/tmp/" + first
	if inTemp && nested && !slices.ContainsFunc(st.view.Mounts, func(m sandbox.Mount) bool { return files.Within(m.Path, top) }) {
		st.view.Hide = append(st.view.Hide, top)
	}
}

func (st *stage) mount(mounts ...sandbox.Mount) { st.view.Mounts = append(st.view.Mounts, mounts...) }

// showRepo shows all of .git read-only: any of its files can make the user's own git run a program.
func (p *project) showRepo(st *stage, writable bool) {
	if p.place.Repo.Top == "" {
		st.mount(sandbox.Mount{Path: filepath.Join(p.place.Root, ".git")}) // A link that was not believed is protected too.
		return
	}
	st.mount(sandbox.Mount{Path: filepath.Join(p.place.Repo.Top, ".git")}, sandbox.Mount{Path: p.place.Repo.Common, Writable: writable})
}

func (p *project) showCopy(st *stage, s setting) {
	st.mount(sandbox.Mount{Path: p.place.Root, Source: s.copy.Tree, Writable: true})
	if s.copy.Git != "" {
		st.mount(sandbox.Mount{Path: filepath.Join(p.place.Repo.Top, ".git"), Source: s.copy.Git, Writable: s.grants.GitWrite},
			sandbox.Mount{Path: borrowedObjects, Source: filepath.Join(p.place.Repo.Common, "objects")})
	}
	if !s.backend().RemapsPaths {
		st.dir = s.copy.Tree
		for name, value := range st.env {
			st.env[name] = strings.ReplaceAll(value, p.place.Root+"/", s.copy.Tree+"/")
		}
	}
}

func (st *stage) command(argv []string) sandbox.Command {
	return sandbox.Command{Argv: argv, Env: st.env.List(), Dir: st.dir}
}

func (p *project) host() runner.Host {
	return runner.Host{Root: p.place.Root, TaskRoot: p.taskRoot, Env: p.env, Scratch: filepath.Join(p.caches, "runner"), Exec: p.ask}
}

// askLimits bound a listing, which may run a trusted project's templates.
var askLimits = events.Limits{MemoryBytes: 4 << 30, Processes: 1024, TempBytes: 1 << 30}

// ask runs a program that only reads the project, and returns what it printed.
func (p *project) ask(ctx context.Context, call runner.Call) ([]byte, error) {
	st, err := p.stage(call, setting{level: p.machine.Config.Level, grants: events.Grants{Limits: askLimits}})
	if err != nil {
		return nil, err
	}
	stdout, stderr := &bounded{room: 256 << 20}, &bounded{room: 64 << 10}
	cmd := st.command(call.Argv)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	result, err := p.runSandboxed(ctx, st.view, cmd)
	if err == nil && result.ExitCode != 0 {
		err = &runner.ExitError{Code: result.ExitCode, Stderr: stderr.buf.String()}
	}
	return stdout.buf.Bytes(), err
}

// runSandboxed runs a command in a view whose pins are the project's config as it was read.
func (p *project) runSandboxed(ctx context.Context, view sandbox.View, cmd sandbox.Command) (sandbox.Result, error) {
	return runIn(ctx, p.machine.Config.Helpers, view, cmd)
}

// runIn is [project.runSandboxed] for a command that may be a session's.
func runIn(ctx context.Context, in sandboxer, view sandbox.View, cmd sandbox.Command) (sandbox.Result, error) {
	result, err := in.Run(ctx, view, cmd)
	if missing, ok := errors.AsType[sandbox.MissingPinError](err); ok {
		err = wire.Errorf(wire.Conflict, "the project's config changed while it was read (%v), so nothing was run: ask again once no task or editor is changing that file", missing)
	}
	return result, err
}

// A bounded keeps the start of what is written to it.
type bounded struct {
	buf  bytes.Buffer
	room int
}

func (b *bounded) Write(p []byte) (int, error) {
	b.buf.Write(p[:min(len(p), b.room-b.buf.Len())])
	return len(p), nil
}
