package toolchain

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/runclerk/runclerk/workers/files"
)

// maxLinks is Linux's bound on the symlinks in one path.
const maxLinks = 40

var errInProject = errors.New("the path leads into the project")

// A route is a path free of symlinks, and the symlinks that were followed to reach it.
type route struct {
	path  string
	links []link
}

// A link is a symlink and where it leads in the end.
type link struct{ path, target string }

// to returns the route to a path near r's, by the same symlinks.
func (r route) to(path string) route { return route{path, r.links} }

// follow resolves an absolute path one element at a time. It reads nothing in the project: on
// entering it, it returns errInProject and a route with the remaining elements unresolved.
func follow(path, project string) (route, error) {
	if !filepath.IsAbs(path) {
		return route{}, fs.ErrInvalid
	}
	r := route{path: "/"}
	budget := maxLinks
	err := r.walk(path, project, &budget)
	return r, err
}

func (r *route) walk(path, project string, budget *int) error {
	if filepath.IsAbs(path) {
		r.path = "/"
	}
	for path != "" {
		var name string
		name, path, _ = strings.Cut(path, "/")
		next := filepath.Join(r.path, name)
		err := r.step(next, project, budget)
		if err != nil {
			r.path = filepath.Join(r.path, path)
			return err
		}
	}
	return nil
}

func (r *route) step(next, project string, budget *int) error {
	if filepath.IsAbs(project) && files.Within(project, next) {
		r.path = next
		return errInProject
	}
	target, err := os.Readlink(next)
	if errors.Is(err, syscall.EINVAL) { // not a symlink
		r.path = next
		return nil
	}
	if err != nil {
		return err
	}
	*budget--
	if *budget < 0 {
		return syscall.ELOOP
	}
	err = r.walk(target, project, budget)
	r.links = append(r.links, link{next, r.path})
	return err
}
