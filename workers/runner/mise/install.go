package mise

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/pelletier/go-toml/v2"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// Installed is a version in the user's store.
type Installed struct{ Version, Path string }

// Install installs a tool that [Resolve] returned, or that the config asks for, into the user's
// own mise store. It calls run to run mise at the given sandbox level with the
// network; if mise fails, the result is its exit code and no error. A version that is already
// there is returned at once, except that "latest" is looked up unless the config asks for it.
// mise.lock gives the version and its checksum, but never a URL.
//
// What an installer can change depends on the level:
//   - full: a staging folder, shown at the store's path. Only the new version is published.
//   - landlock: the same, but paths cannot move, so a tool that embeds its path is refused.
//   - off: anything. mise installs straight into the store.
func Install(ctx context.Context, host runner.Host, cfg *runner.Config, level events.Level, tool wire.Tool,
	run func(context.Context, runner.Call) (exitCode int, err error),
) (installed Installed, exitCode int, err error) {
	a, err := newAsker(host, cfg, false)
	if err != nil {
		return Installed{}, 0, err
	}
	version, err := a.pinned(ctx, tool)
	if err != nil {
		return Installed{}, 0, err
	}
	base, err := Call(cfg, false)
	if err != nil {
		return Installed{}, 0, err
	}
	s, err := newStaging(host, Store(cfg), level)
	if err != nil {
		return Installed{}, 0, err
	}
	defer s.remove()
	// The next answers decide what reaches the store, so they must not depend on anything that a task wrote.
	a.call = s.withHome(inStore(a.call, s.store).WithEnv(noLockfile), "asker")
	request := tool.Name + "@" + version
	if version != "latest" {
		if installed, err := a.where(ctx, request); !wire.Is(err, wire.InvalidConfig) {
			return installed, 0, err
		}
	}
	id, err := a.identify(ctx, s, tool.Name)
	if err != nil {
		return Installed{}, 0, err
	}
	call := s.withHome(inStore(base, s.store).WithEnv(noLockfile), "installer").WithArgs("install", request)
	call, err = s.withStore(call)
	if err != nil {
		return Installed{}, 0, err
	}
	if id.hasPlugin() {
		// A person has trusted or approved the tool, and mise would ask again about its plugin.
		call.Env["MISE_YES"] = "1"
	}
	configDir := base.Env["MISE_CONFIG_DIR"]
	locked, err := readChecksums(cfg, configDir, id.Short, version)
	if err != nil {
		return Installed{}, 0, err
	}
	call, err = locked.enforce(call, s, host.Root, cfg)
	if err != nil {
		return Installed{}, 0, err
	}
	exitCode, err = run(ctx, call)
	if err != nil || exitCode != 0 {
		return Installed{}, exitCode, err
	}
	if err := locked.confirm(); err != nil {
		return Installed{}, 0, err
	}
	// A request such as "latest" may have led to a locked version, whose download was not checked.
	if found, _ := s.newVersion(id, version); found != "" && found != version {
		if locked, err := readChecksums(cfg, configDir, id.Short, found); err == nil && len(locked.entries) > 0 {
			return Install(ctx, host, cfg, level, wire.Tool{Name: tool.Name, Version: found}, run)
		}
	}
	installed, err = s.publish(ctx, id, version)
	if err == nil && installed == (Installed{}) {
		installed, err = a.where(ctx, request)
	}
	return installed, 0, err
}

// noLockfile keeps the project's own mise.lock from an install. See [lockFile] and [checksums].
var noLockfile = wire.Env{"MISE_LOCKFILE": "0", "MISE_LOCKED": "0"}

// pinned returns the version that a request in the config already resolves to, through mise.lock, an alias or an
// installed version. It returns any other request unchanged.
func (a asker) pinned(ctx context.Context, tool wire.Tool) (string, error) {
	about, err := a.about(ctx, tool.Name)
	if i := slices.Index(about.Requested, tool.Version); i >= 0 && len(about.Active) == len(about.Requested) && isVersion(about.Active[i]) {
		return about.Active[i], nil
	}
	return tool.Version, err
}

func (a asker) where(ctx context.Context, request string) (Installed, error) {
	out, err := a.exec(ctx, a.call.WithArgs("where", request))
	if err != nil {
		return Installed{}, err
	}
	path := strings.TrimSpace(string(out))
	return Installed{Version: filepath.Base(path), Path: path}, nil
}

// An identity is what mise says of a tool before any installer has run.
type identity struct {
	folder string // its name under installs and plugins
	manifest
}

// A manifest is the file in a tool's folder that tells mise which tool that is.
type manifest struct {
	Short           string         `toml:"short"`
	Full            string         `toml:"full"`
	ExplicitBackend bool           `toml:"explicit_backend"`
	Options         map[string]any `toml:"opts,omitempty"`
}

const manifestFile = ".mise.backend.toml"

// installOptions bear on one install, and mise keeps them out of a manifest.
var installOptions = []string{
	"os", "depends", "install_env", "postinstall", "install_before", "minimum_release_age", "version_order", "lazy", "lazy_bins",
}

func (id identity) hasPlugin() bool {
	return strings.HasPrefix(id.Full, "asdf:") || strings.HasPrefix(id.Full, "vfox:")
}

func (a asker) identify(ctx context.Context, s *staging, name string) (identity, error) {
	about, err := a.about(ctx, name)
	if err != nil {
		return identity{}, err
	}
	maps.DeleteFunc(about.Options, func(key string, value any) bool { return value == nil || slices.Contains(installOptions, key) })

	// mise prints a tool's folder only if the tool is installed or configured. So it gets a config
	// of that tool alone, at a version that needs no lookup.
	path := filepath.Join(s.dir, "asker", "tool.toml")
	if err := writeTOML(path, map[string]map[string]map[string]string{
		"tools": {name: {"version": "0"}}, "tool_alias": {name: {"backend": about.Backend}},
	}); err != nil {
		return identity{}, err
	}
	a.call = a.call.WithEnv(wire.Env{"MISE_GLOBAL_CONFIG_FILE": path, "MISE_SAFE": "1"})
	a.call.Mounts = append(a.call.Mounts, sandbox.Mount{Path: path})
	var tools wire.MiseTools
	if err := a.json(ctx, &tools, "--cd", "/", "ls", "--current", "--json"); err != nil {
		return identity{}, err
	}
	// The host may show the scratch folder at another path.
	ours := func(v wire.MiseVersion) bool {
		return strings.HasSuffix(v.Source.Path, strings.TrimPrefix(path, s.dir))
	}
	for short, versions := range tools {
		if i := slices.IndexFunc(versions, ours); i >= 0 {
			folder := filepath.Base(filepath.Dir(versions[i].InstallPath))
			return identity{folder, manifest{short, about.Backend, strings.Contains(short, ":"), about.Options}}, nil
		}
	}
	return identity{}, wire.Errorf(wire.InvalidTool, "mise knows no tool %q for this machine: look for its name with `mise registry`", name)
}

func writeTOML(path string, value any) error {
	text, err := toml.Marshal(value)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, text, 0o644, renameio.WithTempDir(filepath.Dir(path)))
}
