package toolchain

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/workers/files"
)

// stores are the folders in which version managers keep toolchains and nothing private. PATH
// alone does not lead to them: it names a proxy, a shim, or a virtualenv inside the project.
var stores = []struct{ variable, usual, marker string }{
	{"GOROOT", "", "pkg/tool"},
	{"JAVA_HOME", "", "bin/java"},
	{"VIRTUAL_ENV", "", "pyvenv.cfg"},
	{"RUSTUP_HOME", "$HOME/.rustup", "toolchains"},
	{"PYENV_ROOT", "$HOME/.pyenv", "versions"},
	{"NVM_DIR", "$HOME/.nvm", "nvm.sh"},
	{"VOLTA_HOME", "$HOME/.volta", "tools/image"},
	{"UV_PYTHON_INSTALL_DIR", "$DATA/uv/python", ".lock"},
}

// wholeMarkers identify a prefix that is one installation and nothing else: Go, a virtualenv,
// a conda environment, a JDK, Maven.
var wholeMarkers = []string{"pkg/tool", "pyvenv.cfg", "conda-meta", "lib/modules", "bin/m2.conf"}

// Of any other prefix, such as ~/.local or a checkout with a bin folder, only these parts are shown.
var (
	prefixParts = []string{"lib", "lib64", "libexec", "include", "share"}
	// Homebrew's var and most of its etc hold the data and passwords of services.
	homebrewParts = []string{"bin", "sbin", "Cellar", "opt", "Homebrew", "etc/ca-certificates", "etc/openssl@3"}
)

func (f *finder) showStore(dir, marker string) (string, bool) {
	r, err := follow(dir, f.project)
	if errors.Is(err, errInProject) {
		return r.path, true
	}
	return r.path, err == nil && has(r.path, marker) && f.show(r)
}

// showPrograms shows a folder of programs and what they need, and reports whether it is visible.
func (f *finder) showPrograms(r route) bool {
	dir := r.path
	if visible, seen := f.scanned[dir]; seen {
		return visible && f.show(r)
	}
	if isSystem(dir) && !files.Within("/usr/local", dir) && !files.Within("/opt", dir) {
		return true
	}
	// A folder without programs is not one to show, whatever PATH says.
	entries, _ := os.ReadDir(dir)
	visible := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return isProgram(filepath.Join(dir, e.Name())) }) && f.show(r)
	f.scanned[dir] = visible
	if !visible {
		return false
	}
	f.showInstallation(r)
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink != 0 {
			f.showLinked(filepath.Join(dir, entry.Name()))
		}
	}
	return true
}

// showLinked shows the program that a symlink on PATH leads to.
func (f *finder) showLinked(link string) {
	r, err := follow(link, f.project)
	if err != nil || !isProgram(r.path) {
		return
	}
	dir := r.to(filepath.Dir(r.path))
	if filepath.Base(dir.path) == "bin" && f.showPrograms(dir) {
		return
	}
	// The program may lie among unrelated files, as in ~/Downloads.
	if f.show(r) {
		f.showInstallation(dir)
		f.showParts(dir, []string{"lib"})
	}
}

// showInstallation shows what belongs to the programs in a folder.
func (f *finder) showInstallation(r route) {
	prefix := r.to(filepath.Dir(r.path))
	if before, _, ok := strings.Cut(r.path+"/", "/node_modules/"); ok {
		f.show(r.to(before + "/node_modules"))
		return
	}
	// mise and asdf: one tool calls another, and versions are symlinks.
	if before, _, ok := strings.Cut(r.path, "/installs/"); ok && has(before, "shims") && f.show(r.to(before)) {
		return
	}
	if before, _, ok := strings.Cut(r.path, "/Cellar/"); ok {
		prefix = r.to(before)
	}
	switch filepath.Base(r.path) {
	case "shims":
		if has(prefix.path, "versions", "installs") {
			f.show(prefix)
		}
	case "bin", "sbin":
		if has(prefix.path, wholeMarkers...) && f.show(prefix) {
			return
		}
		f.showParts(prefix, prefixParts)
		if has(prefix.path, "Cellar") {
			f.showParts(prefix, homebrewParts)
		}
	}
}

func (f *finder) showParts(prefix route, parts []string) {
	if prefix.path == f.home {
		return
	}
	for _, part := range parts {
		// A part that is a symlink could lead anywhere, so only one within the prefix counts.
		if r, err := follow(filepath.Join(prefix.path, part), f.project); err == nil && files.Within(prefix.path, r.path) {
			f.show(route{r.path, slices.Concat(prefix.links, r.links)})
		}
	}
}

func has(dir string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
