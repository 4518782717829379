package worktree

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/protected"
	"github.com/runclerk/runclerk/events/snapshot"
)

// A guard says which changes must not be made in a working tree, whatever a worker sends: those to
// config, and to the files that the person's own tools run. Its paths are relative to the root.
type guard struct {
	root    string
	rules   protected.Rules
	config  map[string]bool // in lower case
	aliases []alias
	// waypoints are the folders and symlinks that lead to a guarded file, in lower case. A new
	// symlink at one of them would choose which file that is.
	waypoints map[string]bool
}

// An alias says that tools reach a file or folder under another name, through a symlink.
type alias struct{ target, name string }

// newGuard reads the tree as it is now. config are the files that define its tasks, and granted the
// paths that the task may write.
func newGuard(ctx context.Context, p project, files *snapshot.Tree, config, granted []string) (*guard, error) {
	g := &guard{root: p.Root, config: map[string]bool{}, waypoints: map[string]bool{}}
	for _, grant := range granted {
		if filepath.IsLocal(grant) {
			g.rules.Granted = append(g.rules.Granted, path.Clean(grant))
		}
	}
	for _, file := range config {
		g.addConfig(g.root + "/" + file)
	}
	for dir := range files.Folders() {
		_, err := os.Lstat(filepath.Join(g.root, dir, ".git"))
		if dir == "." && p.Repo.Top != "" || dir != "." && err == nil {
			if err := g.addHooks(ctx, p, dir); err != nil {
				return nil, err
			}
		}
	}
	for _, file := range p.gitSettings().Get().Paths.Settings { // They can name programs too.
		if target, inside := g.follow(file); inside {
			g.rules.Extra = append(g.rules.Extra, target)
		}
	}
	links := slices.Concat(files.Symlinks(), g.linksInSettings("."))
	for dir, up := g.root, ".."; p.Repo.Top != "" && dir != p.Repo.Top; dir, up = filepath.Dir(dir), up+"/.." {
		links = append(links, g.linksInSettings(up)...)
	}
	g.addAliases(links)
	return g, nil
}

// forbids reports whether a change must be held back.
func (g *guard) forbids(c snapshot.Change) bool {
	folded := strings.ToLower(c.Path())
	link := c.From.Kind == snapshot.Symlink || c.To.Kind == snapshot.Symlink
	return g.config[folded] || link && g.waypoints[folded] || slices.ContainsFunc(g.names(c.Path()), func(name string) bool {
		return g.protects(name) || link && g.rules.Leads(name)
	})
}

func (g *guard) protects(name string) bool {
	_, found := g.rules.Find(name)
	return found
}

// names returns a path, and the others under which tools reach it.
func (g *guard) names(file string) []string {
	names := []string{file}
	for _, a := range g.aliases {
		if a.target == "." {
			names = append(names, a.name+"/"+file)
		} else if rest, below := strings.CutPrefix(strings.ToLower(file)+"/", a.target+"/"); below {
			names = append(names, path.Join(a.name, rest))
		}
	}
	return names
}

func (g *guard) addConfig(file string) {
	if target, inside := g.follow(file); inside {
		g.config[target] = true
	}
}

// addHooks protects the hooks of the repository that a folder lies in, and the scripts that they link to.
func (g *guard) addHooks(ctx context.Context, p project, dir string) error {
	out, err := p.git(ctx, dir, "rev-parse", "--git-path", "hooks")
	if err != nil {
		return err
	}
	hooks := strings.TrimSuffix(string(out), "\n")
	if !filepath.IsAbs(hooks) {
		hooks = g.root + "/" + dir + "/" + hooks
	}
	if target, inside := g.follow(hooks); inside {
		g.rules.Extra = append(g.rules.Extra, protected.HookPaths(target)...)
	}
	entries, _ := os.ReadDir(hooks) // Without the folder, there are no hooks.
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			continue
		}
		if target, inside := g.follow(hooks + "/" + entry.Name()); inside {
			g.rules.Extra = append(g.rules.Extra, target)
		}
	}
	return nil
}

// settingsDepth is how far into a folder of settings an ignored symlink is looked for. Some of
// those folders hold whole worktrees.
const settingsDepth = 3

// linksInSettings returns the symlinks among the protected files of a folder, which git may ignore.
func (g *guard) linksInSettings(dir string) (links []string) {
	// What cannot be read is no link that a tool could follow.
	_ = fs.WalkDir(os.DirFS(filepath.Join(g.root, dir)), ".", func(name string, entry fs.DirEntry, _ error) error {
		switch {
		case entry == nil || name == ".":
		case entry.Type() == fs.ModeSymlink:
			links = append(links, path.Join(dir, name))
		case entry.IsDir() && (name == ".git" || strings.Count(name, "/") >= settingsDepth || !g.protects(name) && !g.rules.Leads(name)):
			return fs.SkipDir
		}
		return nil
	})
	return links
}

// addAliases follows each link that is guarded. That may show another link to be guarded too.
func (g *guard) addAliases(links []string) {
	for before := -1; before != len(links); {
		before = len(links)
		links = slices.DeleteFunc(links, func(link string) bool {
			names := slices.DeleteFunc(g.names(link), func(name string) bool { return !g.protects(name) && !g.rules.Leads(name) })
			if len(names) == 0 {
				return false
			}
			if target, inside := g.follow(g.root + "/" + link); inside {
				g.aliases = append(g.aliases, alias{target, names[0]})
			}
			return true
		})
	}
}

// maxLinks is how many symlinks the kernel follows in one path.
const maxLinks = 40

// follow resolves an absolute path, which need not exist, and notes each step as a waypoint. It
// returns where the path ends, in lower case, and whether that is in the tree.
func (g *guard) follow(file string) (target string, inside bool) {
	relative := func(at string) (string, bool) {
		rel, err := filepath.Rel(g.root, at)
		return strings.ToLower(rel), err == nil && filepath.IsLocal(rel)
	}
	at, links := "/", 0
	for rest := strings.Split(file, "/"); len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		if rel, inside := relative(next); inside {
			g.waypoints[rel] = true
		}
		to, err := os.Readlink(next)
		if err != nil || links == maxLinks {
			at = next
			continue
		}
		if filepath.IsAbs(to) {
			at = "/"
		}
		rest, links = append(strings.Split(to, "/"), rest...), links+1
	}
	return relative(at)
}
