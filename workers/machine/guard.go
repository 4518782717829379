package machine

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/denial"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/files/protected"
	"github.com/runclerk/runclerk/workers/gitconfig"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A guard judges what one process changes in the user's own project folder. A private copy or a
// checkout needs none: no tool of the user's opens it, and no other task runs there.
type guard struct {
	project  *project
	root     string // the project's
	grants   events.Grants
	refusals *refusalList // the execution's

	rules       protected.Rules
	protections *workspace.Protections
	pins        []sandbox.Pin
	dataPins    []sandbox.Pin

	// mu is for the next two: the end of a verdict can come after that of the process.
	mu          sync.Mutex
	exemptions  workspace.Exemptions
	mayUnignore bool // the task has used an exemption, or changed a .gitignore

	// These are set by [overlaps.join].
	openings    files.Openings
	folders     []string // in which new files need judging
	gate        string   // for a shell command, which has none of the two above
	overlapping bool     // another task was running as this one started

	// awaiting says that a runner may yet load a file from the openings. It is under the lock of [overlaps].
	awaiting bool
	// withinExec says that the task is known to have no more than a shell command, which can gain nothing through it.
	withinExec bool
}

// needsGate reports whether shell commands must be kept from what this guard's runner may yet load.
func (g *guard) needsGate() bool { return g.awaiting && !g.withinExec }

// awaits reports whether another process's change could give this guard's runner config that nobody has checked.
func (g *guard) awaits(from *guard, change sandbox.Change) bool {
	path, shell := filepath.Join(from.root, change.Path), from.project.forShell
	switch {
	case g == from, !g.awaiting, shell && g.withinExec:
		return false
	case addsFile(change) && g.openings.Holds(path):
		return true
	}
	// A task that started alone has not pinned its dotenv files. A later task pins them itself, but a command cannot.
	return shell && !g.overlapping && slices.ContainsFunc(g.project.safe.Files, func(f runner.File) bool {
		return f.Role == events.RoleData && files.Within(path, f.Abs)
	})
}

// addsFile leaves out an empty folder, which defines nothing.
func addsFile(c sandbox.Change) bool { return c.Kind.Creates() && c.Kind != sandbox.MakeFolder }

// runGuarded runs a command in a stage, under a guard where it needs one.
// The guard stays for as long as the command has processes in its session.
func (x *execution) runGuarded(ctx context.Context, st *stage, cmd sandbox.Command) (result sandbox.Result, err error) {
	if x.setting.backend().ProtectsFiles && x.workspace.needsGuard() && x.setting.copy.Tree == "" {
		g := &guard{project: x.project, root: x.project.place.Root, grants: x.setting.grants, refusals: &x.refusals, pins: st.view.Pins}
		g.awaiting = !x.project.forShell && x.request.Runner != wire.CommandRunner
		g.withinExec = x.member.session != nil || x.request.Unreviewed
		g.rules.Policy = x.project.forShell || x.request.Unreviewed
		leave, err := x.machine.overlaps.join(g)
		if err != nil {
			return sandbox.Result{}, err
		}
		defer func() {
			x.machine.overlaps.stopAwaiting(g)
			result.WhenGone(leave)
		}()
		if g.overlapping && !x.project.forShell {
			g.pinData(st)
		}
		if x.setting.writable {
			if err := g.protect(st); err != nil {
				return sandbox.Result{}, err
			}
			ctx := context.WithoutCancel(ctx) // What a task leaves is checked however it ends.
			defer func() {
				g.finish(ctx)
				result.WhenGone(g.close)
			}()
			cmd.Judge = func(changes []sandbox.Change) (sandbox.Verdict, func()) { return g.judge(ctx, changes) }
		}
	}
	result, err = runIn(ctx, x.sandboxer(), st.view, cmd)
	if err == nil && result.ChangedPin != "" {
		err = wire.Errorf(wire.Conflict, "%s was edited while the task was reading it, so the task was stopped before it could run the edit: ask again", result.ChangedPin)
	}
	return result, err
}

// pinData keeps a task that is already running from editing what this one's runner loads. A dotenv
// file needs no trust only for as long as it sets nothing that runs code.
func (g *guard) pinData(st *stage) {
	for _, f := range g.project.safe.Files {
		if f.Role == events.RoleData && files.Within(g.root, f.Abs) {
			g.dataPins = append(g.dataPins, sandbox.Pin{Path: f.Abs, Content: f.Content})
		}
	}
	st.view.Pins = slices.Concat(st.view.Pins, g.dataPins)
}

// protect adds the guard to a stage. What is protected and exists is also mounted read-only, which
// keeps its mode and times too.
func (g *guard) protect(st *stage) error {
	g.protections = g.project.protectionCache.get(g.project.place, g.project.gitSettings.Get())
	g.rules.Extra = g.protections.Extra
	config := &g.project.machine.Config
	scratch := filepath.Join(config.Scratch, "ignore-rules")
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return err
	}
	g.exemptions = workspace.Exemptions{
		Place: g.project.place, Git: g.project.gitIn(g.root, sandbox.Mount{Path: scratch}), Scratch: scratch, Extra: g.rules.Extra,
	}
	g.rules.Granted = g.project.openedInProject(g.grants)
	if g.grants.GitWrite {
		g.rules.Granted = append(g.rules.Granted, ".git")
	}
	for _, entry := range g.protections.Present {
		if !g.granted(entry) && !slices.ContainsFunc(g.rules.Granted, func(granted string) bool { return files.Within(entry, granted) }) {
			st.mount(sandbox.Mount{Path: filepath.Join(g.root, entry)})
		}
	}
	st.view.Guard = sandbox.Guard{Root: g.root, Rules: g.rules, Folders: g.folders, Gate: g.gate}
	return nil
}

func (g *guard) granted(path string) bool {
	return slices.ContainsFunc(g.rules.Granted, func(granted string) bool { return files.Within(granted, path) })
}

func (g *guard) judge(ctx context.Context, changes []sandbox.Change) (verdict sandbox.Verdict, done func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, change := range changes {
		if g.rules.IsPolicy(change.Path) {
			g.refusals.add(denial.Refusal{Cause: denial.Policy, Path: change.Path})
			return sandbox.Verdict{}, nil
		}
		entry, isProtected := g.rules.Find(change.Path)
		if isProtected && g.exempt(ctx, entry) {
			verdict.Open, isProtected = append(verdict.Open, entry), false
		}
		refusal := denial.Refusal{Cause: denial.Protected, Path: change.Path, Entry: entry}
		if entry == ".git" {
			refusal.Cause = denial.Repository
		}
		if !isProtected {
			refusal = g.otherRefusal(ctx, change)
		}
		if refusal.Cause != 0 {
			g.refusals.add(refusal)
			return sandbox.Verdict{}, nil
		}
		verdict.Follow = append(verdict.Follow, g.toFollow(change)...)
		g.mayUnignore = g.mayUnignore || entry != "" || filepath.Base(change.Path) == sandbox.IgnoreFile
	}
	awaited, release := g.project.machine.overlaps.admit(g, changes)
	if awaited != "" {
		g.refusals.add(denial.Refusal{Cause: denial.Awaited, Path: awaited})
		return sandbox.Verdict{}, nil
	}
	verdict.Allowed = true
	return verdict, release
}

// otherRefusal judges a change to a path that is not protected by its name. The zero Refusal is none.
func (g *guard) otherRefusal(ctx context.Context, change sandbox.Change) denial.Refusal {
	path := change.Path
	atPath := func(pin sandbox.Pin) bool { return pin.Path == filepath.Join(g.root, path) }
	switch {
	case slices.ContainsFunc(g.pins, atPath):
		return denial.Refusal{Cause: denial.Trusted, Path: path}
	case slices.ContainsFunc(g.dataPins, atPath):
		return denial.Refusal{Cause: denial.Awaited, Path: path}
	case g.granted(path):
	case change.Kind == sandbox.WritePipe:
		return denial.Refusal{Cause: denial.HostPipe, Path: path}
	case change.Kind == sandbox.MakeSymlink && g.rules.Leads(path) && !g.exempt(ctx, path):
		return denial.Refusal{Cause: denial.Protected, Path: path, Entry: path}
	case change.Kind == sandbox.MakeSymlink && !g.grants.GitWrite && !g.exemptions.AllowsLink(ctx, path):
		return denial.Refusal{Cause: denial.LinkForFolder, Path: path}
	case change.Kind == sandbox.WriteLinked:
		if other, found := g.protections.OtherName(path); found && !g.granted(other) {
			return denial.Refusal{Cause: denial.Protected, Path: path, Entry: path}
		}
	}
	return denial.Refusal{}
}

// exempt reports whether a task may have a protected name after all.
func (g *guard) exempt(ctx context.Context, entry string) bool {
	return protected.MarksRepository(entry) && g.grants.GitWrite || g.exemptions.Exempt(ctx, entry)
}

// finish looks for what has come out of the exempt folders, which no single change shows.
func (g *guard) finish(ctx context.Context) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.mayUnignore {
		for _, entry := range g.exemptions.Unignored(ctx, g.rules) {
			g.refusals.add(denial.Refusal{Cause: denial.Unignored, Path: entry})
		}
	}
}

func (g *guard) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.exemptions.Close()
}

// toFollow returns the folders in which, after a change, a new file could come to define tasks.
func (g *guard) toFollow(change sandbox.Change) []string {
	switch {
	case !change.Kind.Creates() || !g.openings.Holds(filepath.Join(g.root, change.Path)):
		return nil
	case change.Kind == sandbox.MakeSymlink:
		return []string{"."}
	}
	return []string{change.Path}
}

// A protectionCache keeps a project's protections while they hold.
type protectionCache struct {
	mu       sync.Mutex
	settings *gitconfig.Settings
	found    *workspace.Protections
}

func (c *protectionCache) get(place workspace.Place, settings *gitconfig.Settings) *workspace.Protections {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.settings != settings || !c.found.Current() {
		c.settings, c.found = settings, workspace.FindProtections(place, settings.Paths)
	}
	return c.found
}

// A refusalList keeps an execution's first refusals, one for each protected file or folder.
type refusalList struct {
	mu   sync.Mutex
	list []denial.Refusal
}

func (l *refusalList) add(r denial.Refusal) {
	if filepath.Base(r.Path) == "index.lock" {
		return // Even `git status` tries to take that, and does without.
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	known := slices.ContainsFunc(l.list, func(seen denial.Refusal) bool { return seen == r || r.Entry != "" && seen.Entry == r.Entry })
	if !known && len(l.list) < denial.MaxDenials {
		l.list = append(l.list, r)
	}
}

func (l *refusalList) all() []denial.Refusal {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.list)
}
