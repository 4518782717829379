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
	"sync/atomic"
	"time"

	"github.com/joho/godotenv"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/textfile"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/workers/egress"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/gitconfig"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/builtin"
	"github.com/runclerk/runclerk/workers/runner/just"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/toolchain"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A project is one reading of a source. It holds for as long as its watch sees no change.
type project struct {
	machine  *Machine
	place    workspace.Place
	id       string
	env      wire.Env
	caches   string // holds the private home and the runners' state
	taskRoot string // where tasks see the root, if not at its own path
	home     string // the private one
	watch    *files.Watch
	git      *workspace.GitState
	own      []runner.File // runclerk.toml and the settings file
	files    []events.File // those and the runners'
	digest   string
	mode     string
	safe     *runner.Config // made without running project code
	forShell bool           // see [wire.Source]

	gitSettings   *gitconfig.Reader
	registrySetup *egress.SetupReader

	protectionCache protectionCache
	openingCache    openingCache

	evaluating sync.Mutex
	evaluated  *runner.Config
	tasks      atomic.Pointer[taskView]

	mu         sync.Mutex
	tools      toolchain.Toolchains
	toolsFound time.Time
}

// project returns the project that a source means, as its files are now.
func (m *Machine) project(ctx context.Context, ws Workspace, source wire.Source) (*project, error) {
	source.Safe = false // It changes what may be done with a project, not what the project is.
	key := source.Key()
	if !m.projects.Contains(key) { // Each folder of a project shares the reading of its root.
		root, err := ws.root(source)
		if err != nil {
			return nil, err
		}
		source.Dir = root
		key = source.Key()
	}
	for range 5 {
		p, _ := m.projects.Get(key)
		if p != nil && p.watch.Unchanged() {
			return p, nil
		}
		// A reading that was already under way may predate this call, hence the check above again.
		_, err, _ := m.loading.Do(key, func() (any, error) {
			if now, _ := m.projects.Peek(key); now != p && now != nil {
				return nil, nil
			}
			loaded, err := panics.Call("reading a project", func() (*project, error) { return m.load(context.WithoutCancel(ctx), ws, source) })
			m.projects.Remove(key)
			if err == nil {
				m.projects.Add(key, loaded)
			}
			return nil, err
		})
		if err != nil {
			return nil, err
		}
	}
	return nil, wire.Errorf(wire.Conflict, "the config of %s keeps changing while it is read: try again once it is saved", source.Dir)
}

// loadTimeout bounds the listing of a project's tasks.
const loadTimeout = 2 * time.Minute

func (m *Machine) load(ctx context.Context, ws Workspace, source wire.Source) (*project, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	watch := new(files.Watch)
	found, err := ws.locate(watch, source)
	if err != nil {
		return nil, err
	}
	p, err := m.newProject(found, source.Env, watch)
	if err != nil {
		return nil, err
	}
	if source.ForShell {
		err = p.readForShell(ctx)
	} else {
		err = p.readTasks(ctx, source)
	}
	if err != nil {
		return nil, err
	}
	for _, f := range p.allFiles() {
		p.files = append(p.files, f.File)
	}
	p.digest = events.ConfigDigest(p.files)
	return p, nil
}

func (p *project) readTasks(ctx context.Context, source wire.Source) error {
	settings, err := p.readOwnFiles()
	if err != nil {
		return err
	}
	p.mode = settings["TASK_MCP_MODE"]
	runners := builtin.Runners()
	chosen, err := runners.Choose(p.watch, p.place.Root, source, settings)
	if err != nil {
		return err
	}
	p.safe, err = runners.Load(ctx, p.host(), runner.Options{Chosen: chosen, Watch: p.watch})
	return err
}

// readForShell reads runclerk.toml alone, so that no state of the other files can stop or slow a command.
func (p *project) readForShell(ctx context.Context) (err error) {
	p.forShell = true
	if _, err := p.readOwn(wire.PolicyFile); err != nil {
		return wire.Errorf(wire.InvalidConfig, "%s cannot be read: %v", wire.PolicyFile, err)
	}
	p.safe, err = builtin.Runners().ForShell(ctx, p.host(), p.watch)
	return err
}

func (m *Machine) newProject(at location, env wire.Env, watch *files.Watch) (*project, error) {
	p := &project{machine: m, place: at.place, caches: at.caches, taskRoot: at.taskRoot, id: events.NewID(), env: env, watch: watch}
	p.home = filepath.Join(p.caches, "home")
	p.registrySetup = &egress.SetupReader{Env: env, Project: at.place.Root}
	p.watchGit()
	if err := errors.Join(os.MkdirAll(p.home, 0o700), os.MkdirAll(p.host().Scratch, 0o700)); err != nil {
		return nil, err
	}
	watch.Kind(p.home) // A person may clear the caches at any time.
	return p, nil
}

// readOwnFiles reads runclerk's files in the project, and returns the variables of the settings file.
func (p *project) readOwnFiles() (settings wire.Env, err error) {
	for _, name := range []string{wire.PolicyFile, wire.SettingsFile} {
		content, err := p.readOwn(name)
		if err == nil && name == wire.SettingsFile {
			settings, err = parseSettings(content)
		}
		if err != nil {
			return nil, wire.Errorf(wire.InvalidConfig, "%s cannot be read: %v", name, err)
		}
	}
	return settings, nil
}

func parseSettings(content []byte) (wire.Env, error) {
	text, err := textfile.Decode(content)
	if err != nil {
		return nil, err
	}
	return godotenv.Unmarshal(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
}

func (p *project) readOwn(name string) ([]byte, error) {
	// Another letter case would be ignored here and honoured on macOS, with every deny rule in it.
	others, _ := p.watch.List(p.place.Root, func(other string) bool { return other != name && strings.EqualFold(other, name) })
	if len(others) > 0 {
		return nil, errors.New("it is saved as " + others[0] + ": rename it")
	}
	path := filepath.Join(p.place.Root, name)
	if !files.Within(p.place.Root, files.Real(path)) {
		return nil, errors.New("it is a symlink that leaves the project: copy the file in")
	}
	content, _, err := p.watch.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		p.own = append(p.own, runner.File{File: events.File{Path: name, Digest: events.Hash(content)}, Abs: files.Real(path), Content: content})
	}
	return content, err
}

func (p *project) allFiles() []runner.File {
	files := slices.Concat(p.own, p.safe.Files)
	slices.SortStableFunc(files, func(a, b runner.File) int { return events.ByPath(a.File, b.File) })
	// A runner may load the settings file as mere data. It still needs trust.
	return slices.CompactFunc(files, func(a, b runner.File) bool { return a.Path == b.Path })
}

func (p *project) ownPins() (pins []sandbox.Pin) {
	for _, f := range p.own {
		pins = append(pins, sandbox.Pin{Path: f.Abs, Content: f.Content})
	}
	return pins
}

// config returns the runners' config: evaluated, if trusted is the digest of the files as they are.
func (p *project) config(ctx context.Context, trusted string) (_ *runner.Config, evaluated bool, err error) {
	if trusted != p.digest {
		return p.safe, false, nil
	}
	p.evaluating.Lock()
	defer p.evaluating.Unlock()
	if p.evaluated == nil {
		p.evaluated, err = p.safe.Evaluate(ctx, p.host())
	}
	return p.evaluated, true, err
}

// trustedConfig returns a project's config, evaluated unless trusted is empty. It fails if the
// files are no longer those that were found trusted. A shell command rests on none of them once it has its grants.
func (m *Machine) trustedConfig(ctx context.Context, ws Workspace, source wire.Source, trusted string) (*project, *runner.Config, error) {
	p, err := m.project(ctx, ws, source)
	if err != nil {
		return nil, nil, err
	}
	if trusted != "" && trusted != p.digest && !p.forShell {
		return nil, nil, wire.Errorf(wire.Untrusted, "the project's config changed after this was asked for, so nothing was run: ask again")
	}
	config, _, err := p.config(ctx, trusted)
	return p, config, err
}

// toolchains are looked for again every few seconds: they are too many to watch, and seldom change.
func (p *project) toolchains() toolchain.Toolchains {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.toolsFound) > 5*time.Second {
		p.tools, p.toolsFound = toolchain.Find(p.env, p.place.Root), time.Now()
	}
	return p.tools
}

// Inspect says what a project's config is now.
func (m *Machine) Inspect(ctx context.Context, ask wire.Inspect) (wire.Inspection, error) {
	return withWorkspace(ctx, m, &ask.Source, func(ws Workspace) (wire.Inspection, error) { return m.inspect(ctx, ws, ask) })
}

func (m *Machine) inspect(ctx context.Context, ws Workspace, ask wire.Inspect) (found wire.Inspection, err error) {
	p, err := m.project(ctx, ws, ask.Source)
	if err != nil {
		return found, err
	}
	config, evaluated, err := p.config(ctx, ask.Trusted)
	if err != nil {
		return found, err
	}
	found.ID = p.id
	if evaluated {
		found.ID += " evaluated"
	}
	if ask.Git {
		found.Git = p.git.Get(ctx)
	}
	if found.ID != ask.Have {
		found.Config = p.describe(config, evaluated)
	}
	return found, nil
}

func (p *project) describe(config *runner.Config, evaluated bool) *wire.ProjectConfig {
	out := &wire.ProjectConfig{
		Project: p.place.Project, Root: p.place.Root, Digest: p.digest, Mode: p.mode,
		Catalog: config.Catalog, Evaluated: evaluated, Missing: map[string][]string{},
		Justfile: just.MainFile(p.place.Root, config.Catalog), UsersOwn: config.UsersOwn(),
	}
	if p.place.Repo.Top != p.place.Root {
		out.RepoAbove = p.place.Repo.Top
	}
	for _, f := range p.allFiles() {
		if f.Role == events.RoleData {
			f.Content = nil
		}
		out.Files = append(out.Files, wire.ConfigFile{File: f.File, Content: f.Content})
	}
	for _, t := range config.Catalog.Tasks {
		if missing := config.Missing(t.Runner, t.Name); len(missing) > 0 {
			out.Missing[t.Runner+":"+t.Name] = missing
		}
	}
	return out
}
