// Package mise is the runner for mise's tasks. It also installs tools with mise ([Resolve],
// [Install]), and offers what else mise knows of a project ([Tools], [Env], [Tasks], [Commands]).
//
// It runs mise only through a [runner.Host] or its caller, so always in the sandbox. It checks no
// trust: a caller passes safe for a config that nobody has trusted.
package mise

import (
	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
)

// Name is the runner's name, and its program's.
const Name = "mise"

var (
	obeyed     = lazy.Regexp(`^_*MISE_\w`)
	configName = lazy.Regexp(`^(\.?mise(rc)?(\..+)?\.toml|config(\..+)?\.toml|\.tool-versions)$`)
)

// Spec declares the runner.
func Spec() runner.Spec {
	return runner.Spec{
		Name: Name,
		// Safe mode is ignored by a mise that lacks it, and was incomplete before this version.
		MinVersion: "2026.8.9",
		Website:    "https://mise.jdx.dev",
		Files: runner.FileNames{
			Main:      "mise.toml",
			IsConfig:  configName().MatchString,
			Folders:   []string{".config", ".config/mise", ".mise", "mise"},
			Local:     []string{"mise.local.toml"},
			Inherited: []string{"mise.toml", ".mise.toml", "mise.local.toml", ".config/mise.toml", toolVersions},
		},
		Obeys:   obeyed().MatchString,
		Offline: offline,
		Store:   userStore,
		IsRoot:  hasConfig,
		New:     func(p *runner.Project) runner.Runner { return newMise(p) },
	}
}

func userStore(env wire.Env) string {
	return newMise(&runner.Project{Host: runner.Host{Root: "/", Env: env}, Home: files.Real(env["HOME"])}).store
}

// Store returns the user's own mise data folder, free of symlinks. It may not exist yet.
// The config must come from a registry that has this runner.
func Store(cfg *runner.Config) string { return cfg.Runner(Name).(*mise).store }

// Call returns the call for a mise command other than a task. Safe keeps it from running project
// code, and from reading foreign files before [runner.Config.Evaluate]. Unlike a task, it may use
// the network if its sandbox has one.
func Call(cfg *runner.Config, safe bool, args ...string) (runner.Call, error) {
	call, err := cfg.Program(Name, safe, args...)
	if err != nil || !safe {
		return call, err
	}
	return call.WithEnv(safeMode), nil
}
