package files

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// An Inventory lists all of a working tree that git does not ignore, to tell cheaply whether any of
// it has changed and what is new. Its paths start at the root; where one may be either a file or a
// folder, a folder's ends in a slash. It is not safe for concurrent use.
type Inventory struct {
	root    string
	files   map[string]Stamp
	folders map[string]Stamp // zero if the folder has to be listed again
	ignored map[string]bool
	pending []string // what appeared between the walk and the start of the sentry

	sentries *Sentries
	sentry   *sentry
	retry    time.Time // when to ask for a sentry again
}

const (
	// sentryEntries is the number of entries past which a stat for each would noticeably slow a short task.
	sentryEntries = 100
	sentryRetry   = 10 * time.Second
)

// TakeInventory walks a working tree. It calls ignoredIn with ".", and with each other folder that
// has a .git, for the paths that this repository ignores, from its own top. sentries may be nil.
// An edit that is made before it returns may go unnoticed, so the caller has to ask git afterwards.
func TakeInventory(root string, sentries *Sentries, ignoredIn func(dir string) ([]string, error)) (*Inventory, error) {
	v := &Inventory{root: root, files: map[string]Stamp{}, folders: map[string]Stamp{}, ignored: map[string]bool{}, sentries: sentries}
	if err := v.walk(".", ignoredIn); err != nil {
		return nil, err
	}
	v.renewSentry()
	if v.sentry != nil {
		v.pending = v.checkFolders()
	}
	return v, nil
}

func (v *Inventory) walk(dir string, ignoredIn func(string) ([]string, error)) error {
	entries := v.list(dir)
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ".git" }) {
		ignored, err := ignoredIn(dir)
		if err != nil {
			return err
		}
		prefix := dir + "/"
		if dir == "." {
			prefix = ""
		}
		for _, name := range append(ignored, ".git", ".git/") {
			v.ignored[prefix+name] = true
		}
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		switch {
		case entry.IsDir() && !v.ignored[name+"/"]:
			if err := v.walk(name, ignoredIn); err != nil {
				return err
			}
		case !entry.IsDir() && (!v.ignored[name] || holdsRules(name)):
			v.files[name] = v.stampOf(name)
		}
	}
	return nil
}

// holdsRules reports whether git reads a file even if it is ignored, as one that ignores itself is.
func holdsRules(name string) bool {
	return path.Base(name) == ".gitignore" || path.Base(name) == ".gitattributes"
}

func (v *Inventory) stampOf(name string) Stamp { return stampAt(v.root+"/"+name, true) }

// list returns a folder's entries, and remembers its stamp, which changes when they do.
func (v *Inventory) list(dir string) []fs.DirEntry {
	before := v.stampOf(dir)
	if before.racy() {
		v.folders[dir] = Stamp{}
	} else {
		v.folders[dir] = before
	}
	if !before.isDir() {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Join(v.root, dir)) // To git too, a folder that cannot be read is empty.
	return entries
}

// Check reports whether the listed files are as they were. If so, it returns the paths that have
// appeared since and are not known to be ignored. The caller must pass those to [Inventory.Ignore]
// or drop the inventory, since they are not reported again.
func (v *Inventory) Check() (added []string, unchanged bool) {
	touched, complete := v.sentry.touched()
	if complete {
		added, unchanged = v.checkPaths(touched)
	} else {
		v.renewSentry()
		added, unchanged = v.checkAll()
	}
	added, v.pending = append(added, v.pending...), nil
	return added, unchanged && !slices.ContainsFunc(added, holdsRules)
}

// renewSentry starts a new sentry if the tree is large enough to need one. The caller must then look
// at the tree itself, since a sentry reports only what happens after its start.
func (v *Inventory) renewSentry() {
	v.Close()
	if len(v.files)+len(v.folders) <= sentryEntries || time.Now().Before(v.retry) {
		return
	}
	v.sentry = v.sentries.watch(v.root, slices.Collect(maps.Keys(v.folders)))
	if v.sentry == nil {
		v.retry = time.Now().Add(sentryRetry)
	}
}

func (v *Inventory) checkPaths(names []string) (added []string, unchanged bool) {
	for _, name := range names {
		now := v.stampOf(name)
		before, listed := v.files[name]
		switch {
		case listed && now != before:
			return nil, false
		case now != Stamp{}:
			added = v.appendIfNew(added, name, now.isDir())
		}
	}
	return added, true
}

func (v *Inventory) checkAll() (added []string, unchanged bool) {
	for name, before := range v.files {
		if v.stampOf(name) != before {
			return nil, false
		}
	}
	return v.checkFolders(), true
}

func (v *Inventory) checkFolders() (added []string) {
	for dir, before := range v.folders {
		if v.stampOf(dir) == before {
			continue
		}
		for _, entry := range v.list(dir) {
			added = v.appendIfNew(added, path.Join(dir, entry.Name()), entry.IsDir())
		}
	}
	return added
}

func (v *Inventory) appendIfNew(added []string, name string, isDir bool) []string {
	_, known := v.files[name]
	if isDir {
		_, known = v.folders[name]
		name += "/"
	}
	if known || v.ignored[name] {
		return added
	}
	return append(added, name)
}

// Ignore notes that git ignores some paths. They may come and go from now on.
func (v *Inventory) Ignore(names []string) {
	for _, name := range names {
		v.ignored[name] = true
	}
}

// Close releases the inventory's inotify watches.
func (v *Inventory) Close() {
	v.sentry.close()
	v.sentry = nil
}
