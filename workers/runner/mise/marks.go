package mise

import (
	"context"
	"errors"
	"io/fs"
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
)

// When mise starts, it writes a marker file into its store, and one into its trust folder for each monorepo. Tasks may
// write neither place, and mise would warn about that at the top of their output. This file makes sure that the markers
// already exist.

const (
	// migrationMark says that a store needs no upgrade to mise's current layout.
	migrationMark = "migrations/runtime-symlink-dirs-v2"
	miseState     = "mise-state"
)

// storeFolders are the variables that name the parts of a store one by one, with those parts.
var storeFolders = map[string]string{"MISE_INSTALLS_DIR": "installs", "MISE_PLUGINS_DIR": "plugins", "MISE_SHIMS_DIR": "shims"}

// showMigrationMark deals with a store that mise has never run in, which only an install may change.
// mise gets a data folder of ours that holds just the marker, and is pointed at the store's parts.
func (m *mise) showMigrationMark(call *runner.Call) error {
	if _, err := os.Lstat(filepath.Join(m.store, migrationMark)); err == nil || m.main == "" {
		return nil
	}
	standIn := filepath.Join(m.project.Scratch, "mise-data")
	call.Env["MISE_DATA_DIR"] = standIn
	call.Mounts = append(call.Mounts, sandbox.Mount{Path: standIn})
	// A missing store is not mounted, so its path would lead into the home that tasks write.
	if exists, _ := m.project.Watch.Kind(m.store); exists {
		for variable, folder := range storeFolders {
			call.Env[variable] = filepath.Join(m.store, folder)
		}
	}
	return markNewStore(standIn)
}

// markNewStore does what mise does when it first runs, for a store that has no tools yet.
// One that has some may need mise's upgrade, and is left for mise to mark.
func markNewStore(store string) error {
	if _, err := os.Lstat(filepath.Join(store, "installs")); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	mark := filepath.Join(store, migrationMark)
	return errors.Join(os.MkdirAll(filepath.Dir(mark), 0o755), os.WriteFile(mark, []byte("ok\n"), 0o644))
}

// inStore returns a call in which all of mise's data lies in one folder.
func inStore(call runner.Call, store string) runner.Call {
	call = call.WithEnv(wire.Env{"MISE_DATA_DIR": store})
	for variable := range storeFolders {
		delete(call.Env, variable)
	}
	return call
}

// monorepoRoots returns the configs that declare a monorepo, at each path where mise will see them.
func (m *mise) monorepoRoots() []sandbox.Pin {
	var roots []sandbox.Pin
	for _, path := range slices.Sorted(maps.Keys(m.parsed)) {
		if !m.parsed[path].Monorepo {
			continue
		}
		f := m.project.Files[path]
		roots = append(roots, f.Pin(f.Abs))
		if m.project.TaskRoot != "" && files.Within(m.project.Root, f.Abs) {
			roots = append(roots, f.Pin(m.project.TaskRoot+strings.TrimPrefix(f.Abs, m.project.Root)))
		}
	}
	return roots
}

// trustMount shows mise a read-only trust folder that holds nothing but monorepo markers. Each set
// of monorepos has a folder of its own, since mise would try to remove a marker that is out of date.
func (m *mise) trustMount() sandbox.Mount {
	var paths []string
	for _, root := range m.monorepoRoots() {
		paths = append(paths, root.Path)
	}
	return sandbox.Mount{
		Path:   filepath.Join(m.project.Scratch, miseState, "trusted-configs"),
		Source: filepath.Join(m.project.Scratch, "mise-marks-"+events.Hash([]byte(strings.Join(paths, "\x00")))[:16]),
	}
}

// markMonorepos has mise write its monorepo markers, whose names only it knows. It uses safe mode, which runs no
// project code and records no trust. With MISE_PARANOID set, a marker grants no trust.
func (m *mise) markMonorepos(ctx context.Context, program string) {
	for _, root := range m.monorepoRoots() {
		trust := m.trustMount()
		trust.Writable = true
		call := m.project.Call(func(f *runner.FoundFile) bool { return f.Runner == Name })
		call = call.With([]string{program, "--cd", filepath.Dir(root.Path), "config", "ls"}, safeMode)
		call.Env["MISE_OVERRIDE_CONFIG_FILENAMES"] = filepath.Base(root.Path)
		call.Mounts, call.Pins = append(call.Mounts, trust), runner.SortPins(append(call.Pins, root))
		_, _ = m.project.Ask(ctx, call) // The listing reports whatever is wrong with the config.
	}
}
