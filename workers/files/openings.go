package files

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Openings are the places where a new file would change a [Watch]: the paths that it found
// missing, and the folders that it listed. Their paths are free of symlinks.
type Openings struct {
	missing  []string
	listings []listing
}

// A listing is a folder's names that keep accepted.
type listing struct {
	folder string
	keep   func(name string) bool // nil accepts all
	names  []string
}

// Openings looks up where the watch's paths lead now.
func (w *Watch) Openings() Openings {
	w.mu.Lock()
	defer w.mu.Unlock()
	var o Openings
	for path := range w.wanted {
		o.missing = append(o.missing, Route(path)...)
	}
	for _, l := range w.listings {
		o.listings = append(o.listings, listing{Real(l.folder), l.keep, l.names})
	}
	return o
}

// Holds reports whether something new at path could change the watch.
func (o Openings) Holds(path string) bool {
	return slices.ContainsFunc(o.missing, func(missing string) bool { return Within(missing, path) || Within(path, missing) }) ||
		slices.ContainsFunc(o.listings, func(l listing) bool {
			rest, inside := strings.CutPrefix(path, l.folder+"/")
			name, _, _ := strings.Cut(rest, "/")
			return inside && (l.keep == nil || l.keep(name)) && !slices.Contains(l.names, name)
		})
}

// Folders returns the existing folders that have an opening among their own entries, in order.
func (o Openings) Folders() []string {
	var folders []string
	for _, path := range o.missing {
		folder := filepath.Dir(path)
		for folder != "/" && stampOf(folder) == (Stamp{}) {
			folder = filepath.Dir(folder)
		}
		folders = append(folders, folder)
	}
	for _, l := range o.listings {
		folders = append(folders, l.folder)
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

// Route returns where an absolute path is, and then the target of each symlink that it leads
// through at its end. Unlike [Real], it also follows one that leads to nothing yet.
func Route(path string) []string {
	const maxSymlinks = 40
	var route []string
	for len(route) < maxSymlinks {
		path = filepath.Join(Real(filepath.Dir(path)), filepath.Base(path))
		route = append(route, path)
		link, rest := path, ""
		for link != "/" && stampAt(link, true) == (Stamp{}) {
			link, rest = filepath.Dir(link), filepath.Join(filepath.Base(link), rest)
		}
		target, err := os.Readlink(link)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(link), target)
		}
		path = filepath.Join(target, rest)
	}
	return route
}
