package egress

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/textfile"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/toolchain"
)

// A Setup tells a task's package tools which registries the user's own use, and gives them no
// credentials. Without it they would ask a public registry for a private name.
//
// Each setting reaches the task in the form that the user has it, a variable or a file, so that a project's own
// settings override it just as they do outside the sandbox. We read the files without running the tool, since only the
// project may provide that tool.
type Setup struct {
	Env   wire.Env
	Files []toolchain.HomeFile
}

// A SetupReader keeps one user's [Setup], and reads it again when a file changes. It is safe for concurrent use.
type SetupReader struct {
	Env     wire.Env // the variables that the caller sent
	Project string   // the project's folder

	mu    sync.Mutex
	watch *files.Watch
	setup Setup
}

// Get returns the setup as it is now. The caller must not change it.
func (r *SetupReader) Get() Setup {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watch == nil || !r.watch.Unchanged() {
		r.watch = new(files.Watch)
		q := &query{env: r.Env, watch: r.watch}
		r.setup = readSetup(q)
		r.setup.Files = append(r.setup.Files, filesAbove(q, r.Project)...)
	}
	return r.setup
}

// A cleaner returns a setting with no credentials, and notes its hosts in the query.
type cleaner func(q *query, value string) string

// registryVariables are the variables that choose a registry, or keep names from one.
var registryVariables = map[string]cleaner{
	"GOPROXY": cleanGoProxy, "GOSUMDB": cleanGoSumDB, "GOPRIVATE": asItIs, "GONOPROXY": asItIs, "GONOSUMDB": asItIs,
	"npm_config_registry": cleanURLs, "NPM_CONFIG_REGISTRY": cleanURLs, "pnpm_config_registry": cleanURLs, "PNPM_CONFIG_REGISTRY": cleanURLs,
	"YARN_REGISTRY": cleanURLs, "YARN_NPM_REGISTRY_SERVER": cleanURLs, "BUN_CONFIG_REGISTRY": cleanURLs,
	"PIP_INDEX_URL": cleanURLs, "PIP_EXTRA_INDEX_URL": cleanURLs, "PIP_NO_INDEX": asItIs, "PIP_FIND_LINKS": cleanURLs,
	"UV_INDEX": cleanURLs, "UV_DEFAULT_INDEX": cleanURLs, "UV_INDEX_URL": cleanURLs, "UV_EXTRA_INDEX_URL": cleanURLs,
}

// A settingsFile is one file that a task gets in its home.
type settingsFile struct {
	name string
	// sources are the user's files that it stands for. It is made from the first that exists.
	sources []string
	// clean returns the part of a file that chooses registries.
	clean func(q *query, text string) (string, error)
}

func (q *query) configFolder() string {
	return cmp.Or(q.env["XDG_CONFIG_HOME"], filepath.Join(q.env["HOME"], ".config"))
}

func settingsFiles(q *query) []settingsFile {
	env := q.env
	home := func(name string) string { return filepath.Join(env["HOME"], name) }
	config := func(name string) string { return filepath.Join(q.configFolder(), name) }
	cargo := cmp.Or(env["CARGO_HOME"], home(".cargo"))
	npmrc := cmp.Or(env["npm_config_userconfig"], env["NPM_CONFIG_USERCONFIG"], home(".npmrc"))
	return []settingsFile{
		{".config/go/env", []string{cmp.Or(env["GOENV"], config("go/env"))}, cleanGoEnv},
		{".npmrc", []string{npmrc, npmGlobalFile(q, "")}, cleanNpmrcWithGlobal},
		{".config/pnpm/rc", []string{config("pnpm/rc")}, cleanNpmrc},
		{".config/pnpm/auth.ini", []string{config("pnpm/auth.ini")}, cleanNpmrc},
		{".yarnrc", []string{home(".yarnrc")}, cleanYarnrc},
		{".yarnrc.yml", []string{home(".yarnrc.yml")}, cleanYarnYAML},
		{".bunfig.toml", []string{config(".bunfig.toml"), home(".bunfig.toml")}, cleanBunfig},
		{".pip/pip.conf", []string{home(".pip/pip.conf")}, cleanPipConf},
		{".config/pip/pip.conf", []string{env["PIP_CONFIG_FILE"], config("pip/pip.conf")}, cleanPipConf},
		{".config/uv/uv.toml", []string{env["UV_CONFIG_FILE"], config("uv/uv.toml")}, cleanUvConfig},
		{".cargo/config.toml", []string{filepath.Join(cargo, "config"), filepath.Join(cargo, "config.toml")}, cleanCargoConfig},
	}
}

func readSetup(q *query) Setup {
	setup := Setup{Env: wire.Env{}}
	for name, clean := range registryVariables {
		if value := q.env[name]; value != "" {
			setup.Env[name] = clean(q, value)
		}
	}
	for _, f := range settingsFiles(q) {
		setup.Files = append(setup.Files, toolchain.HomeFile{Name: f.name, Content: f.read(q)})
	}
	return setup
}

// filesAbove returns the settings in the folders between the home and a project. cargo and yarn read
// those, and people keep an employer's there.
func filesAbove(q *query, project string) []toolchain.HomeFile {
	var found []toolchain.HomeFile
	home := files.Real(q.env["HOME"])
	for dir := filepath.Dir(project); filepath.IsAbs(home) && dir != home && files.Within(home, dir); dir = filepath.Dir(dir) {
		for _, f := range []settingsFile{
			{".cargo/config.toml", []string{dir + "/.cargo/config", dir + "/.cargo/config.toml"}, cleanCargoConfig},
			{".yarnrc", []string{dir + "/.yarnrc"}, cleanYarnrc},
			{".yarnrc.yml", []string{dir + "/.yarnrc.yml"}, cleanYarnYAML},
		} {
			if content := f.read(q); content != nil {
				found = append(found, toolchain.HomeFile{Name: filepath.Join(".", strings.TrimPrefix(dir, home), f.name), Content: content})
			}
		}
	}
	return found
}

// unreadableFile is given to a task in place of a file that we cannot read. It is not valid TOML, YAML or INI, so the
// tool fails as it would on the user's own file. With no file, it would use a public registry.
const unreadableFile = "[runclerk cannot read the user's own copy of this file\n"

func (f settingsFile) read(q *query) []byte {
	for _, source := range f.sources {
		text, err := q.readText(source)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			text, err = f.clean(q, text)
		}
		switch {
		case err != nil:
			return []byte(unreadableFile)
		case text == "":
			return nil
		}
		return []byte(text)
	}
	return nil
}

// readText returns a file of the user's, with no byte order mark and with plain line ends.
func (q *query) readText(path string) (string, error) {
	if !filepath.IsAbs(path) || files.Within("/dev/null", path) {
		return "", fs.ErrNotExist
	}
	content, _, err := q.watch.Read(path)
	if err == nil {
		content, err = textfile.Decode(content)
	}
	return strings.ReplaceAll(string(content), "\r\n", "\n"), err
}

func asItIs(_ *query, value string) string { return value }

var (
	urlInText = lazy.Regexp(`(?i)https?://\S+`)
	// brokenLogin finds a password with a slash in it, which keeps its URL from parsing.
	brokenLogin = lazy.Regexp(`://.*@`)
)

// cleanURLs is the [cleaner] of any text. A URL that does not parse, as with a ${VARIABLE} in it, is
// kept too: the tool then fails on it, where it would otherwise turn to its default.
func cleanURLs(q *query, text string) string {
	return urlInText().ReplaceAllStringFunc(userinfo().ReplaceAllString(text, "://"), func(address string) string {
		if q.allow(address) == nil {
			address = brokenLogin().ReplaceAllString(address, "://")
		}
		address, _, _ = strings.Cut(address, "?") // It may be a token.
		return address
	})
}
