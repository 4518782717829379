package workspace

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/files/protected"
)

// Protections apply the rules of package protected to one project on disk, with its symlinks and its git settings. They
// are used both in the sandbox and for the files that come back from a worker. The paths in their fields are relative
// to the project's root.
type Protections struct {
	// Extra are the paths that were added, the symlinks on their way, and where those lead.
	Extra protected.Paths
	// Present are the protected files and folders that exist, other than .git and symlinks.
	Present []string

	root     string
	watch    *files.Watch
	targets  protected.Paths // Extra without the symlinks and folders that only lead to a target
	searched map[string]int  // by absolute path: how many levels, plus one
	files    []string        // absolute
}

// GitPaths are the files that git's settings make it run or obey. They are absolute.
type GitPaths struct {
	Hooks    string // core.hooksPath, if it is set
	Settings []string
}

// searchDepth is how many levels of a protected folder are searched for symlinks.
const searchDepth = 3

// NewProtections returns protections to which nothing has been added.
func NewProtections(root string) *Protections {
	return &Protections{root: root, watch: new(files.Watch), searched: map[string]int{}}
}

// FindProtections looks at a project's top folder, and at those above it in its repository. Deeper
// files are protected by their names alone, so that no tree is ever walked.
func FindProtections(place Place, git GitPaths) *Protections {
	p := NewProtections(place.Root)
	p.addListed(place.Root, ".")
	for dir := place.Root; place.Repo.Top != "" && dir != place.Repo.Top; {
		dir = filepath.Dir(dir)
		p.addListed(dir, ".")
	}
	for _, file := range slices.Compact(slices.Sorted(slices.Values(git.Settings))) {
		p.Add(file)
	}
	if git.Hooks != "" {
		p.AddHooks(git.Hooks)
	}
	if place.Repo.Top != "" {
		p.Add(filepath.Join(place.Repo.Common, "hooks"))
	}
	return p
}

// Current reports whether the protections are up to date with the disk.
func (p *Protections) Current() bool { return p.watch.Unchanged() }

// Add protects a file or a folder. Its path is absolute, and may lie outside the project and lead into it.
func (p *Protections) Add(path string) {
	target := p.follow(path)
	if _, err := os.Lstat(target); err == nil && p.inside(target) && !slices.Contains(p.Present, p.relative(target)) {
		p.Present = append(p.Present, p.relative(target))
	}
	p.protect(target)
	p.search(target, searchDepth)
}

// AddHooks is Add for a folder of git's hooks.
func (p *Protections) AddHooks(path string) {
	for _, folder := range slices.Compact([]string{path, p.follow(path)}) {
		for _, hooks := range protected.HookPaths(p.relative(folder)) {
			p.Add(filepath.Join(p.root, hooks))
		}
	}
}

// AddLinks takes symlinks from anywhere in the project, and follows those that are protected.
// Following one may show another to be protected too.
func (p *Protections) AddLinks(links []string) {
	var others []string
	for _, link := range links {
		_, found := protected.Rules{Extra: p.targets}.Find(link)
		switch {
		case found:
			p.Add(filepath.Join(p.root, link))
		case len(protected.Inside(link)) > 0:
			p.addInside(filepath.Join(p.root, link))
		default:
			others = append(others, link)
		}
	}
	if len(others) < len(links) {
		p.AddLinks(others)
	}
}

// addListed adds the protected entries of top, or of a folder in it such as .github.
func (p *Protections) addListed(top, folder string) {
	isProtected := func(name string) bool {
		_, found := protected.Rules{}.Find(filepath.Join(folder, name))
		return found
	}
	names, _ := p.watch.List(filepath.Join(top, folder), func(name string) bool {
		return isProtected(name) || folder == "." && len(protected.Inside(name)) > 0
	})
	for _, name := range names {
		switch path := filepath.Join(top, folder, name); {
		case name == ".git": // It is too large to search.
			p.protect(p.follow(path))
		case isProtected(name):
			p.Add(path)
		default:
			p.addListed(top, name)
			if p.follow(path) != path {
				p.addInside(path)
			}
		}
	}
}

// addInside is for a symlink in the place of a folder such as .github. Only a part of its target is protected.
func (p *Protections) addInside(link string) {
	for _, name := range protected.Inside(filepath.Base(link)) {
		p.Add(filepath.Join(link, name))
	}
}

// follow resolves an absolute path, which need not exist. It protects each symlink on the way, since
// another in its place would choose where the path ends.
func (p *Protections) follow(path string) string {
	p.watch.Entry(path)
	return files.Resolve(path, func(folder, name string) {
		if name == ".." && p.inside(folder) {
			// No file has this path. Adding it marks the folder as leading to a protected path, so it cannot become a
			// symlink.
			p.addExtra(p.relative(folder) + "/..")
		}
		if next := filepath.Join(folder, name); p.inside(next) && next != path {
			p.watch.Entry(next)
		}
	}, func(link string) {
		if p.inside(link) {
			p.addExtra(p.relative(link))
		}
	})
}

// protect adds a path that follow has resolved.
func (p *Protections) protect(target string) {
	if target == p.root {
		target += "/*"
	}
	if p.inside(target) {
		p.targets = append(p.targets, p.relative(target))
		p.addExtra(p.relative(target))
	}
}

func (p *Protections) addExtra(path string) {
	if !slices.Contains(p.Extra, path) {
		p.Extra = append(p.Extra, path)
	}
}

// inside reports whether a path is below the root, and not part of .git.
func (p *Protections) inside(path string) bool {
	return path != p.root && files.Within(p.root, path) && !files.Within(filepath.Join(p.root, ".git"), path)
}

func (p *Protections) relative(path string) string {
	rel, _ := filepath.Rel(p.root, path) // Both are absolute.
	return rel
}

// search notes the files at or below a path, and follows the symlinks among them.
func (p *Protections) search(path string, depth int) {
	if p.searched[path] > depth {
		return
	}
	p.searched[path] = depth + 1
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		p.watch.Kind(path)
	case info.Mode().Type() == fs.ModeSymlink:
		target := p.follow(path)
		p.protect(target)
		p.search(target, depth)
	case !info.IsDir():
		p.files = append(p.files, path)
	case depth > 0:
		names, _ := p.watch.List(path, nil) // What cannot be listed is still protected by its name.
		if depth == 1 && slices.Contains(names, ".git") {
			return // It is a worktree, as in .claude/worktrees, whose links to the project's folders are no settings.
		}
		for _, name := range names {
			p.search(filepath.Join(path, name), depth-1)
		}
	}
}

// OtherName returns the protected file, if any, that a path in the project is a hard link to.
func (p *Protections) OtherName(path string) (other string, found bool) {
	info, err := os.Lstat(filepath.Join(p.root, path))
	if err != nil {
		return "", false
	}
	for _, file := range p.files {
		if candidate, err := os.Lstat(file); err == nil && os.SameFile(info, candidate) {
			return p.relative(file), true
		}
	}
	return "", false
}
