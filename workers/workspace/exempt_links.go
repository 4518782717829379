package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/files/protected"
)

// A symlink gives an exempt folder a second name, which may be that of a folder that a person opens.
// Where a link leads can change long after it was made, so these functions look at the disk as it is.

// Target returns the real, absolute path of the folder that a symlink leads to, if a task may put
// protected names there and the link itself is not ignored.
func (e *Exemptions) Target(ctx context.Context, link string) (folder string, found bool) {
	path := filepath.Join(e.Root, link)
	if _, err := os.Readlink(path); err != nil {
		return "", false
	}
	folder, found = e.openFolder(ctx, path)
	return folder, found && !e.Ignores(ctx, link)
}

// Exposes reports whether a symlink shows an exempt file or folder at a path where rules protect it.
func (e *Exemptions) Exposes(ctx context.Context, link string, rules protected.Rules) bool {
	folder, found := e.Target(ctx, link)
	return found && (&linkSearch{exemptions: e, rules: rules}).finds(ctx, folder, link, nil)
}

// A linkSearch walks the folder that a link leads to, by the names that the link gives its files.
type linkSearch struct {
	exemptions *Exemptions
	rules      protected.Rules
	links      int // to folders, followed so far
}

// maxSearchedLinks bounds a search, since links to links multiply the names of a folder.
const maxSearchedLinks = 1000

// finds takes a real folder, the path at which it is shown, and the real folders on the way to it.
// What it cannot search counts as found.
func (s *linkSearch) finds(ctx context.Context, folder, shownAt string, above []string) bool {
	if slices.Contains(above, folder) || protected.InPackage(shownAt) {
		return false
	}
	entries, err := os.ReadDir(folder)
	if err != nil || s.links > maxSearchedLinks {
		return !errors.Is(err, fs.ErrNotExist)
	}
	above = append(above, folder)
	for _, entry := range entries {
		path, shown := filepath.Join(folder, entry.Name()), filepath.Join(shownAt, entry.Name())
		found := false
		switch _, isProtected := s.rules.Find(shown); {
		case isProtected:
			found = s.exemptions.isOpen(ctx, path) && !s.exemptions.Exempt(ctx, shown)
		case entry.IsDir():
			found = s.finds(ctx, path, shown, above)
		case entry.Type() == fs.ModeSymlink:
			if target, open := s.exemptions.openFolder(ctx, path); open {
				s.links++
				found = s.finds(ctx, target, shown, above)
			}
		}
		if found {
			return true
		}
	}
	return false
}

// openFolder resolves an absolute path, and reports whether it is a folder whose subfolders are exempt.
func (e *Exemptions) openFolder(ctx context.Context, path string) (folder string, open bool) {
	folder = files.Real(path)
	info, err := os.Stat(folder)
	return folder, err == nil && info.IsDir() && e.isOpen(ctx, filepath.Join(folder, "any-folder", "any-name"))
}

// isOpen reports whether a task could have made a protected name at a real, absolute path.
func (e *Exemptions) isOpen(ctx context.Context, path string) bool {
	rel, err := filepath.Rel(e.Root, path)
	if err != nil || !filepath.IsLocal(rel) {
		return files.Within(e.DataDir, path)
	}
	return protected.InPackage(rel) || e.Exempt(ctx, rel)
}

// RemoveLink removes a symlink of a project. It never leaves the project, whatever a task renames meanwhile.
func RemoveLink(project, link string) error {
	root, err := os.OpenRoot(project)
	if err != nil {
		return err
	}
	defer root.Close()
	return root.Remove(link)
}
