package machine

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/denial"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/files/protected"
	"github.com/runclerk/runclerk/workers/gitconfig"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A guard judges what one process changes in the user's own project folder. A private copy or a
// checkout needs none: no tool of the user's opens it, and no other task runs there.
type guard struct {
	*execution
	rules       protected.Rules
	protections *workspace.Protections
	pins        []sandbox.Pin
	dataPins    []sandbox.Pin
	ignored     map[string]bool // by folder, as git has answered

	// These are set by [overlaps.join].
	openings    files.Openings
	folders     []string // in which new files need judging
	overlapping bool     // another task was running as this one started
}

// runGuarded runs a command in a stage, under a guard where it needs one.
func (x *execution) runGuarded(ctx context.Context, st *stage, cmd sandbox.Command) (sandbox.Result, error) {
	if x.Sandbox == events.SandboxFull && x.checkout == nil && x.setting.copy.Tree == "" {
		g := &guard{execution: x, pins: st.view.Pins, ignored: map[string]bool{}}
		leave, err := x.overlaps.join(g)
		if err != nil {
			return sandbox.Result{}, err
		}
		defer leave()
		if g.overlapping {
			g.pinData(st)
		}
		if x.setting.writable {
			g.protect(st)
			cmd.Judge = func(changes []sandbox.Change) (sandbox.Verdict, func()) { return g.judge(ctx, changes) }
		}
	}
	result, err := x.Pool.Run(ctx, st.view, cmd)
	if err == nil && result.ChangedPin != "" {
		err = wire.Errorf(wire.Conflict, "%s was edited while the task was reading it, so the task was stopped before it could run the edit: ask again", result.ChangedPin)
	}
	return result, err
}

// pinData keeps a task that is already running from editing what this one's runner loads. A dotenv
// file needs no trust only for as long as it sets nothing that runs code.
func (g *guard) pinData(st *stage) {
	for _, f := range g.safe.Files {
		if f.Role == events.RoleData && files.Within(g.Root, f.Abs) {
			g.dataPins = append(g.dataPins, sandbox.Pin{Path: f.Abs, Content: f.Content})
		}
	}
	st.view.Pins = slices.Concat(st.view.Pins, g.dataPins)
}

// protect adds the guard to a stage. What is protected and exists is also mounted read-only, which
// keeps its mode and times too.
func (g *guard) protect(st *stage) {
	g.protections = g.protectionCache.get(g.Place, g.gitSettings.Get())
	g.rules.Extra = g.protections.Extra
	for _, entry := range g.setting.grants.Write {
		if rel, err := filepath.Rel(g.Root, g.absolute(entry)); err == nil && filepath.IsLocal(rel) && rel != "." {
			g.rules.Granted = append(g.rules.Granted, rel)
		}
	}
	if g.setting.grants.GitWrite {
		g.rules.Granted = append(g.rules.Granted, ".git")
	}
	for _, entry := range g.protections.Present {
		if !g.granted(entry) && !slices.ContainsFunc(g.rules.Granted, func(granted string) bool { return files.Within(entry, granted) }) {
			st.mount(sandbox.Mount{Path: filepath.Join(g.Root, entry)})
		}
	}
	st.view.Guard = sandbox.Guard{Root: g.Root, Rules: g.rules, Folders: g.folders}
}

func (g *guard) granted(path string) bool {
	return slices.ContainsFunc(g.rules.Granted, func(granted string) bool { return files.Within(granted, path) })
}

func (g *guard) judge(ctx context.Context, changes []sandbox.Change) (verdict sandbox.Verdict, done func()) {
	for _, change := range changes {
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
	}
	awaited, done := g.overlaps.admit(g, changes)
	if awaited != "" {
		g.refusals.add(denial.Refusal{Cause: denial.Awaited, Path: awaited})
		return sandbox.Verdict{}, nil
	}
	verdict.Allowed = true
	return verdict, done
}

// otherRefusal judges a change to a path that is not protected by its name. The zero Refusal is none.
func (g *guard) otherRefusal(ctx context.Context, change sandbox.Change) denial.Refusal {
	path := change.Path
	atPath := func(pin sandbox.Pin) bool { return pin.Path == filepath.Join(g.Root, path) }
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
	case change.Kind == sandbox.WriteLinked:
		if other, found := g.protections.OtherName(path); found && !g.granted(other) {
			return denial.Refusal{Cause: denial.Protected, Path: path, Entry: path}
		}
	}
	return denial.Refusal{}
}

// exempt reports whether a task may have a protected name after all. Builds clone repositories and
// unpack other people's projects into ignored or vendor folders, which nobody opens as a project.
func (g *guard) exempt(ctx context.Context, entry string) bool {
	name := filepath.Base(entry)
	isRepository := strings.EqualFold(name, ".git") || name == protected.RepositoryMark
	if isRepository && g.setting.grants.GitWrite {
		return true
	}
	// The folder that would be opened, which for .github/hooks is the one above .github.
	folder := filepath.Dir(entry)
	if (protected.Rules{}).Leads(folder) {
		folder = filepath.Dir(folder)
	}
	named := slices.ContainsFunc(g.rules.Extra, func(extra string) bool { return files.Within(entry, extra) })
	switch {
	case named || folder == ".":
		return false
	case !isRepository && g.vendored(folder):
		return true
	case g.Repo.Top == "":
		return false
	}
	ignored, known := g.ignored[folder]
	if !known {
		// git takes no folder for ignored that holds a tracked file.
		_, err := g.gitIn(g.Root)(ctx, ".", "check-ignore", "--quiet", "--", "./"+folder)
		ignored = err == nil
		g.ignored[folder] = ignored
	}
	return ignored
}

// vendored reports whether a folder is in a copy of a dependency, as `go mod vendor` and `cargo vendor`
// make. One in a repository of its own is not, since a person may work there.
func (g *guard) vendored(folder string) bool {
	for dir := folder; dir != "."; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(g.Root, dir, ".git")); !errors.Is(err, fs.ErrNotExist) {
			return false
		}
	}
	return slices.Contains(strings.Split(filepath.Dir(folder), "/"), "vendor")
}

// toFollow returns the folders in which, after a change, a new file could come to define tasks.
func (g *guard) toFollow(change sandbox.Change) []string {
	switch {
	case !change.Kind.Creates() || !g.openings.Holds(filepath.Join(g.Root, change.Path)):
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
