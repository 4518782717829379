package workspace

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/runclerk/runclerk/events/protected"
	"github.com/runclerk/runclerk/events/tree"
)

// Protections are what package protected means for one project, as far as its top folder shows.
// Deeper files are protected by their names alone, so that no tree is ever walked.
type Protections struct {
	// Extra are the paths in the project that git's settings or a protected symlink lead to.
	Extra []string
	// Present are the protected files and folders that exist, other than .git and symlinks.
	Present []string

	root  string
	watch *tree.Watch
	files []string // absolute
}

// GitPaths are the files that git's settings make it run or obey. They are absolute.
type GitPaths struct {
	Hooks    string // core.hooksPath, if it is set
	Settings []string
}

// searchDepth is how many levels of a protected folder are searched for symlinks.
const searchDepth = 2

// FindProtections looks at a project. Their paths are relative to its root.
func FindProtections(place Place, git GitPaths) *Protections {
	p := &Protections{root: place.Root, watch: new(tree.Watch)}
	p.addListed(".")
	named := slices.Clone(git.Settings)
	if git.Hooks != "" {
		for _, hooks := range protected.HookPaths(relative(place.Root, git.Hooks)) {
			path := filepath.Join(place.Root, hooks)
			named = append(named, path)
			if !p.inside(path) {
				p.add(path) // It may lead back into the project.
			}
		}
	}
	for _, path := range named {
		if tree.Within(place.Root, path) && !tree.Within(filepath.Join(place.Root, ".git"), path) {
			p.Extra = append(p.Extra, relative(place.Root, path))
			p.add(path)
		}
	}
	if place.Repo.Top != "" {
		p.search(filepath.Join(place.Repo.Common, "hooks"), 1)
	}
	slices.Sort(p.Extra)
	slices.Sort(p.Present)
	p.Extra, p.Present = slices.Compact(p.Extra), slices.Compact(p.Present)
	return p
}

func relative(root, path string) string {
	rel, _ := filepath.Rel(root, path) // Both are absolute.
	return rel
}

// Current reports whether a new look would find the same.
func (p *Protections) Current() bool { return p.watch.Unchanged() }

// addListed adds the protected entries of the root, or of a folder in it such as .github.
func (p *Protections) addListed(folder string) {
	var rules protected.Rules
	isProtected := func(name string) bool {
		_, found := rules.Find(filepath.Join(folder, name))
		return found && name != ".git"
	}
	names, _ := p.watch.List(filepath.Join(p.root, folder), func(name string) bool {
		return isProtected(name) || folder == "." && rules.Leads(name)
	})
	for _, name := range names {
		if isProtected(name) {
			p.add(filepath.Join(p.root, folder, name))
		} else {
			p.addListed(name)
		}
	}
}

func (p *Protections) add(path string) {
	target := p.follow(path)
	p.watch.Entry(path)
	if _, err := os.Lstat(target); err == nil && p.inside(target) {
		p.Present = append(p.Present, relative(p.root, target))
	}
	p.search(target, searchDepth)
}

// follow protects the places that a path leads to, and returns the last.
func (p *Protections) follow(path string) string {
	route := tree.Route(path)
	for _, step := range route {
		if step != path && p.inside(step) {
			p.Extra = append(p.Extra, relative(p.root, step))
			p.watch.Entry(step)
		}
	}
	return route[len(route)-1]
}

func (p *Protections) inside(path string) bool { return path != p.root && tree.Within(p.root, path) }

// search notes the files at or below a path, and follows the symlinks among them.
func (p *Protections) search(path string, depth int) {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		p.watch.Kind(path)
	case info.Mode().Type() == fs.ModeSymlink:
		p.watch.Entry(path)
		p.files = append(p.files, p.follow(path))
	case !info.IsDir():
		p.files = append(p.files, path)
	case depth > 0:
		names, _ := p.watch.List(path, nil) // What cannot be listed is still protected by its name.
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
			return relative(p.root, file), true
		}
	}
	return "", false
}
