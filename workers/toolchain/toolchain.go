// Package toolchain works out what a sandbox must show, and which variables it must set, for the
// programs on a caller's PATH to work inside it.
//
// It only looks at the file system and runs nothing. It never shows the home or a folder where tools keep credentials,
// and it trusts nothing inside the project, which tasks can write.
package toolchain

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// Toolchains is the part of a sandbox that comes from the caller's machine.
type Toolchains struct {
	Mounts []sandbox.Mount // all read-only
	// Env is the base environment. HOME is the real home's path, free of symlinks; nothing else
	// in it depends on HOME, so a sandbox that keeps the home elsewhere may replace it.
	Env wire.Env
}

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// plainVariables pass as they are: they hold neither paths nor secrets.
var plainVariables = []string{
	"USER", "LANG", "LC_ALL", "TZ", "GOTOOLCHAIN", "RUSTUP_TOOLCHAIN", "RUSTUP_AUTO_INSTALL", "PYENV_VERSION",
	"GIT_CONFIG_NOSYSTEM", "GIT_LFS_SKIP_SMUDGE", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
}

// certificateVariables name files, or lists of folders, of trusted certificates.
var certificateVariables = []string{
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
	"PIP_CERT", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO",
}

// Find returns the toolchains of a caller who sent these variables, for tasks of the project in the given folder. A
// path that cannot be shown safely is left out of the mounts and of PATH.
func Find(env wire.Env, project string) Toolchains {
	f := newFinder(env, project)
	out := wire.Env{}
	for _, name := range plainVariables {
		if value, ok := env[name]; ok {
			out[name] = value
		}
	}
	if filepath.IsAbs(f.home) {
		out["HOME"] = f.home
	}
	for _, s := range stores {
		if dir, ok := f.showStore(cmp.Or(env[s.variable], f.expand(s.usual)), s.marker); ok {
			out[s.variable] = dir
		}
	}
	out["PATH"] = cmp.Or(f.showList(cmp.Or(env["PATH"], defaultPath), f.showPrograms), defaultPath)
	for _, name := range certificateVariables {
		if list := f.showList(env[name], f.show); list != "" {
			out[name] = list
		}
	}
	f.addMiseShims(env, out)
	addSafeDirectory(out, f.project)
	return Toolchains{Mounts: f.mounts(), Env: out}
}

// InProject reports whether an absolute path lies in the project or is reached through it, so
// that a task could have written or redirected it.
func InProject(path, project string) bool {
	_, err := follow(path, files.Real(project))
	return errors.Is(err, errInProject)
}

// showList shows the entries of a list of paths, and returns the list as the sandbox needs it.
// Entries in the project need no mount and are not looked at.
func (f *finder) showList(list string, show func(route) bool) string {
	var kept []string
	for _, entry := range filepath.SplitList(list) {
		r, err := follow(entry, f.project)
		switch {
		case entry == "":
		case !filepath.IsAbs(entry):
			kept = append(kept, entry)
		case errors.Is(err, errInProject) || err == nil && show(r):
			if !slices.Contains(kept, r.path) {
				kept = append(kept, r.path)
			}
		}
	}
	return strings.Join(kept, string(filepath.ListSeparator))
}

// addMiseShims gives mise's shims what they choose a version from: the store and the global config.
func (f *finder) addMiseShims(env, out wire.Env) {
	store := files.Real(cmp.Or(env["MISE_DATA_DIR"], f.expand("$DATA/mise")))
	if !slices.Contains(filepath.SplitList(out["PATH"]), filepath.Join(store, "shims")) {
		return
	}
	out["MISE_DATA_DIR"] = store
	config := files.Real(cmp.Or(env["MISE_CONFIG_DIR"], f.expand("$CONFIG/mise")))
	if r, err := follow(filepath.Join(config, "config.toml"), f.project); err == nil && f.show(r) {
		out["MISE_CONFIG_DIR"] = config
	}
}

// addSafeDirectory lets git work in a repository that another user owns, as when root runs tasks
// in a container. git takes the setting from variables since 2.38.
func addSafeDirectory(out wire.Env, project string) {
	for dir := project; filepath.IsAbs(dir) && dir != "/"; dir = filepath.Dir(dir) {
		info, err := os.Lstat(filepath.Join(dir, ".git"))
		if err != nil || !files.HasRepository(new(files.Watch), dir) {
			continue
		}
		if st, ok := info.Sys().(*syscall.Stat_t); ok && int(st.Uid) != os.Geteuid() {
			out["GIT_CONFIG_COUNT"], out["GIT_CONFIG_KEY_0"], out["GIT_CONFIG_VALUE_0"] = "1", "safe.directory", dir
		}
		return
	}
}
