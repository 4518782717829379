package machine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/toolchain"
)

// usesRealHome reports whether a process has the user's own home, where its tools find their settings.
func (s setting) usesRealHome() bool { return !s.backend().Confines && s.private == "" }

// lendRegistries tells a process's package tools where the user's own get packages. It does so
// whatever the grants: a cache is of no use to a tool that expects another registry.
func (p *project) lendRegistries(st *stage, s setting) error {
	if s.usesRealHome() {
		return nil
	}
	setup := p.registrySetup.Get()
	maps.Copy(st.env, setup.Env)
	return st.lend(s, setup.Files)
}

// lend puts files of settings in a stage's home. In a home that tasks share they are pinned, so that
// one task cannot change them for another. Where nothing can be pinned they are written afresh.
func (st *stage) lend(s setting, files []toolchain.HomeFile) error {
	home, backend := st.env["HOME"], s.backend()
	if !backend.RemapsPaths {
		return writeHomeFiles(home, files)
	}
	files = slices.DeleteFunc(slices.Clone(files), func(f toolchain.HomeFile) bool {
		return f.Content == nil || st.showsOwn(filepath.Join(home, f.Name))
	})
	if s.private != "" || !backend.ProtectsFiles {
		return writeHomeFiles(st.sourceOf(home), files)
	}
	for _, f := range files {
		st.view.Pins = append(st.view.Pins, sandbox.Pin{Path: filepath.Join(home, f.Name), Content: f.Content})
	}
	return nil
}

// showsOwn reports whether the task sees the user's own file at a path in the home, as a grant lets it.
func (st *stage) showsOwn(path string) bool {
	home := st.env["HOME"]
	return slices.ContainsFunc(st.view.Mounts, func(m sandbox.Mount) bool {
		standIn := m.Path == home && m.Source != ""
		return files.Within(m.Path, path) && files.Within(home, m.Path) && !standIn
	})
}

// sourceOf returns the host's folder that is mounted at a path.
func (st *stage) sourceOf(path string) string {
	for _, m := range slices.Backward(st.view.Mounts) {
		if m.Path == path {
			return cmp.Or(m.Source, m.Path)
		}
	}
	return path
}

// writeHomeFiles makes a home hold just these settings. Tasks write there, so it follows no link out.
func writeHomeFiles(home string, files []toolchain.HomeFile) error {
	root, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, f := range files {
		if err := writeHomeFile(root, f); err != nil {
			return fmt.Errorf("putting %s in the task's home (`runclerk cache clear` empties that): %w", f.Name, err)
		}
	}
	return nil
}

func writeHomeFile(root *os.Root, f toolchain.HomeFile) error {
	if f.Content == nil {
		return root.RemoveAll(f.Name)
	}
	info, err := root.Lstat(f.Name)
	if err == nil && info.Mode().IsRegular() && info.Size() == int64(len(f.Content)) {
		now, err := root.ReadFile(f.Name)
		if err == nil && bytes.Equal(now, f.Content) {
			return nil
		}
	}
	// A running task sees the old file or the new one, and never a part.
	fresh := events.File{Path: f.Name + "." + events.NewID()}
	if err := files.Create(root, fresh, bytes.NewReader(f.Content)); err != nil {
		return errors.Join(err, root.RemoveAll(fresh.Path))
	}
	if err := root.Rename(fresh.Path, f.Name); err != nil {
		return errors.Join(err, root.RemoveAll(fresh.Path))
	}
	return nil
}
