// Package gitconfig works out which of a user's git settings a task gets: those that decide what
// git writes and shows, and none that could hold a credential.
//
// It runs the user's git outside the sandbox, but only to list settings, which starts no program.
package gitconfig

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/workspace"
)

const listTimeout = 10 * time.Second

// A Reader keeps a user's settings for one project, and reads them again when a file of theirs
// changes. It is safe for concurrent use.
type Reader struct {
	Env   wire.Env // the variables that the caller sent
	Place workspace.Place
	// Program returns a git that no task can have written, or "" if there is none.
	Program func() string

	mu       sync.Mutex
	watch    *files.Watch // nil while no settings are cached
	settings *Settings
}

// Get returns the settings as they are now. If git cannot read them, git fails with the result too.
func (r *Reader) Get() *Settings {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watch != nil && r.watch.Unchanged() {
		return r.settings
	}
	watch := new(files.Watch)
	entries, err := r.listWatched(watch)
	if err != nil {
		r.watch = nil
		return unreadable(err)
	}
	r.watch, r.settings = watch, r.choose(entries, watch)
	return r.settings
}

// Digest returns a text that changes whenever the settings do.
func (r *Reader) Digest() string { return r.Get().digest }

// listWatched lists the settings and watches the files that they come from. It repeats until it finds no new file, so
// that each file was watched before git read it.
func (r *Reader) listWatched(watch *files.Watch) ([]entry, error) {
	watched := map[string]bool{}
	add := func(paths []string) (added bool) {
		for _, path := range paths {
			if filepath.IsAbs(path) && !watched[path] {
				watched[path], added = true, true
				_, _, _ = watch.Read(path) // git reports a file that it cannot read.
			}
		}
		return added
	}
	add(r.usualFiles())
	for {
		entries, err := r.list()
		if err != nil || !add(r.sources(entries)) {
			return entries, err
		}
	}
}

func (r *Reader) usualFiles() []string {
	files := []string{cmp.Or(r.Env["GIT_CONFIG_SYSTEM"], "/etc/gitconfig"), r.Env["GIT_CONFIG_GLOBAL"], r.resolve("", "~/.gitconfig"), r.inConfigFolder("config")}
	if repo := r.Place.Repo; repo.Top != "" {
		files = append(files, filepath.Join(repo.Common, "config"), filepath.Join(repo.Dir, "config.worktree"))
	}
	return files
}

// sources returns the files that settings depend on, with those that are included and do not exist yet.
func (r *Reader) sources(entries []entry) []string {
	var files []string
	for _, e := range entries {
		files = append(files, e.origin)
		if e.isInclude() {
			files = append(files, r.resolve(filepath.Dir(e.origin), e.value))
		}
		if strings.HasPrefix(e.key, "includeif.onbranch:") {
			files = append(files, filepath.Join(r.Place.Repo.Dir, "HEAD"))
		}
	}
	return files
}

// list asks git in the repository, since that decides which conditional includes apply.
func (r *Reader) list() ([]entry, error) {
	git := r.Program()
	if git == "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), listTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, git, "-C", r.top(), "config", "--list", "--show-origin", "-z")
	// A version manager's shim would read the config of the folder that it starts in.
	cmd.Dir, cmd.Env, cmd.Stderr = "/", r.Env.List(), &stderr
	if r.Place.Repo.Top == "" {
		cmd.Env = append(cmd.Env, "GIT_DIR=/dev/null") // No other .git counts as the project's.
	}
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	entries := parseListing(string(out))
	// git lists the user's settings first, and then the repository's with what those include.
	local := false
	for i, e := range entries {
		origin := r.resolve(r.top(), e.origin)
		local = local || r.Place.Repo.Top != "" && files.Within(r.Place.Repo.Common, origin)
		entries[i].origin, entries[i].local = origin, local
	}
	return entries, nil
}

func (r *Reader) top() string { return cmp.Or(r.Place.Repo.Top, r.Place.Root) }

// resolve returns the path that a setting means, where a relative one starts at dir.
func (r *Reader) resolve(dir, path string) string {
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		return filepath.Join(r.Env["HOME"], rest)
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// inConfigFolder returns the path of a file in git's XDG folder.
func (r *Reader) inConfigFolder(name string) string {
	return filepath.Join(cmp.Or(r.Env["XDG_CONFIG_HOME"], r.resolve("", "~/.config")), "git", name)
}
