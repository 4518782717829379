package toolchain

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// mixedFolders hold credentials or other people's files beside toolchains. Neither they nor their
// parents are ever shown, but a folder inside one may be.
var mixedFolders = []string{
	"/home", "/root", "/tmp", "/var/tmp", "/var/lib", "/run", "/mnt", "/media", "/srv",
	"$HOME", "$CONFIG", "$DATA", "$CARGO", "$HOME/.config", "$HOME/.local/share", "$HOME/.cache", "$HOME/.cargo",
	"$HOME/.docker", "$HOME/.gem", "$HOME/.m2", "$HOME/.gradle", "$HOME/.composer", "$HOME/.pulumi", "$HOME/.fly",
	"$HOME/.azure", "$HOME/.terraform.d",
}

// sealedFolders are mixed folders of which nothing at all is shown.
var sealedFolders = []string{
	"/proc", "/sys", "/dev",
	"$HOME/.ssh", "$HOME/.gnupg", "$HOME/.aws", "$HOME/.kube", "$HOME/.password-store", "$DATA/keyrings",
}

// A finder collects mounts. All its paths are free of symlinks.
type finder struct {
	home, project string
	folders       map[string]string // the values of $HOME and the like in this package's tables
	mixed, sealed []string
	scanned       map[string]bool   // folders of programs, and whether each is visible
	sources       map[string]string // the host path to show at each path
}

func newFinder(env wire.Env, project string) *finder {
	home := env["HOME"]
	if !filepath.IsAbs(home) {
		home, _ = os.UserHomeDir()
	}
	f := &finder{home: files.Real(home), project: files.Real(project), scanned: map[string]bool{}, sources: map[string]string{}}
	f.folders = map[string]string{
		"HOME":   f.home,
		"CONFIG": files.Real(cmp.Or(env["XDG_CONFIG_HOME"], f.home+"/.config")),
		"DATA":   cmp.Or(env["XDG_DATA_HOME"], f.home+"/.local/share"),
		"CARGO":  cmp.Or(env["CARGO_HOME"], f.home+"/.cargo"),
	}
	for _, dir := range sealedFolders {
		f.sealed = append(f.sealed, files.Real(f.expand(dir)))
	}
	for _, dir := range mixedFolders {
		f.mixed = append(f.mixed, files.Real(f.expand(dir)))
	}
	// A parent of the project would show its siblings.
	f.mixed = slices.Concat(f.mixed, f.sealed, []string{f.project})
	return f
}

func (f *finder) expand(path string) string {
	return os.Expand(path, func(name string) string { return f.folders[name] })
}

func (f *finder) private(path string) bool {
	return slices.ContainsFunc(f.mixed, func(dir string) bool { return files.Within(path, dir) }) ||
		slices.ContainsFunc(f.sealed, func(dir string) bool { return files.Within(dir, path) }) ||
		filepath.Dir(path) == f.folders["CONFIG"] && !has(path, "nvm.sh") // one program's settings
}

// show makes the end of a route visible, unless it is private. The symlinks on the route may not exist in the sandbox,
// so it also mounts the target at each one's path.
func (f *finder) show(r route) bool {
	if !isSystem(r.path) {
		if f.private(r.path) {
			return false
		}
		f.sources[r.path] = r.path
	}
	for _, l := range r.links {
		switch {
		case files.Within(r.path, l.target):
			f.sources[l.path] = l.target
		case files.Within(l.target, r.path):
			f.sources[l.path+r.path[len(l.target):]] = r.path
		}
	}
	return true
}

// mounts returns the mounts that no other mount or system folder makes needless.
func (f *finder) mounts() []sandbox.Mount {
	var mounts []sandbox.Mount
	for _, path := range slices.Sorted(maps.Keys(f.sources)) {
		if isSystem(path) || slices.ContainsFunc(mounts, func(m sandbox.Mount) bool { return files.Within(m.Path, path) }) {
			continue
		}
		m := sandbox.Mount{Path: path}
		if source := f.sources[path]; source != path {
			m.Source = source
		}
		mounts = append(mounts, m)
	}
	return mounts
}

func isSystem(path string) bool {
	return slices.ContainsFunc(sandbox.SystemFolders(), func(dir string) bool { return files.Within(dir, path) })
}
