package mise

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// configCopyFolder is where the full level shows an installer its copy of the config.
const configCopyFolder = "/runclerk/config"

// checksums are what the lock files hold for one version of a tool. mise checks them only in a lock
// file beside its config, and rewrites that file. So the installer runs on a copy of the config,
// whose lock files have these and nothing else.
type checksums struct {
	tool, version string
	entries       []lockEntry
	copies        []string // the lock files of the copy
}

// readChecksums reads the project's lock files, and the user's own.
func readChecksums(cfg *runner.Config, configDir, tool, version string) (*checksums, error) {
	locks := slices.DeleteFunc(slices.Clone(cfg.Files), func(f runner.File) bool { return !isLock(f) })
	// mise takes the first entry that fits, and the files of the root come before those of subprojects.
	slices.SortStableFunc(locks, func(a, b runner.File) int { return strings.Count(a.Path, "/") - strings.Count(b.Path, "/") })
	global := filepath.Join(configDir, "mise.lock")
	if content, err := os.ReadFile(global); err == nil {
		locks = append(locks, runner.File{File: events.File{Path: global}, Content: content})
	}
	c := &checksums{tool: tool, version: version}
	for _, f := range locks {
		entries, err := lockedEntries(f.Content, tool, version)
		if err != nil {
			return nil, wire.Errorf(wire.InvalidConfig, "%s cannot be read, so its checksums cannot be checked and nothing was installed: mend it, or delete it and run `mise lock`", f.Path)
		}
		c.entries = append(c.entries, entries...)
	}
	return c, nil
}

func isLock(f runner.File) bool { return lockName().MatchString(filepath.Base(f.Path)) }

// enforce returns an installer's call that checks the download, if anything is locked.
func (c *checksums) enforce(call runner.Call, s *staging, root string, cfg *runner.Config) (runner.Call, error) {
	if len(c.entries) == 0 {
		return call, nil
	}
	dir := filepath.Join(s.dir, "config")
	if err := c.copyConfig(dir, root, cfg, call.Env["MISE_CONFIG_DIR"]); err != nil {
		return call, err
	}
	seenAt := dir
	if s.backend.RemapsPaths {
		seenAt = configCopyFolder
	}
	call = call.WithEnv(wire.Env{"MISE_TRUSTED_CONFIG_PATHS": seenAt, "MISE_LOCKFILE_PLATFORMS": thisPlatform})
	delete(call.Env, "MISE_LOCKFILE")
	// The copy has only config that mise is to read, so mise need only be kept from looking above it.
	call.Env["MISE_CEILING_PATHS"] = filepath.Dir(seenAt)
	call.Mounts = append(call.Mounts, sandbox.Mount{Path: seenAt, Source: dir, Writable: true})
	call.Argv = slices.Insert(slices.Clone(call.Argv), 1, "--cd", filepath.Join(seenAt, root))
	return call, nil
}

// copyConfig puts each file at its own path below dir. The user's global config stays where it is.
func (c *checksums) copyConfig(dir, root string, cfg *runner.Config, configDir string) error {
	lock, err := toml.Marshal(lockFile{Tools: map[string][]lockEntry{c.tool: c.entries}})
	if err != nil {
		return err
	}
	configs := slices.Concat(cfg.Files, []runner.File{{File: events.File{Path: "mise.lock"}}})
	for _, f := range configs {
		path := f.Path
		if !filepath.IsAbs(path) {
			path = filepath.Join(root, path)
		}
		if files.Within(configDir, path) {
			continue
		}
		path = filepath.Join(dir, path)
		content, mode := f.Content, os.FileMode(0o600)
		if isLock(f) {
			content, c.copies = lock, append(c.copies, path)
		}
		if f.Executable {
			mode = 0o700
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, mode)); err != nil {
			return err
		}
	}
	return nil
}

// confirm checks the download afterwards. Some backends, such as conda, verify a checksum only if its URL is locked
// too. Otherwise they overwrite it with that of what they downloaded, which we can detect.
func (c *checksums) confirm() error {
	for _, path := range c.copies {
		content, _, _ := new(files.Watch).Read(path) // A file that is gone or broken contradicts nothing.
		rewritten, _ := lockedEntries(content, c.tool, c.version)
		for _, now := range rewritten {
			i := slices.IndexFunc(c.entries, func(e lockEntry) bool { return maps.Equal(e.Options, now.Options) })
			if i < 0 {
				continue
			}
			locked, got := c.entries[i].Platforms[thisPlatform].Checksum, now.Platforms[thisPlatform].Checksum
			if algorithm(locked) == algorithm(got) && !strings.EqualFold(locked, got) {
				return wire.Errorf(wire.InvalidTool, "the download of %s@%s has the checksum %.200s where mise.lock has %.200s, so it was not installed: "+
					"if that change is expected, run `mise lock`", c.tool, c.version, got, locked)
			}
		}
	}
	return nil
}

func algorithm(checksum string) string {
	name, _, _ := strings.Cut(checksum, ":")
	return name
}
