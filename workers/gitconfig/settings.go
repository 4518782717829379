package gitconfig

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/toolchain"
	"github.com/runclerk/runclerk/workers/workspace"
)

// Where a task's git finds its settings, from the home. Tools that only imitate git look there too.
const (
	configFile    = ".gitconfig"
	configFolder  = ".config/git/"
	readOnlyLFS   = configFolder + "read-only-lfs"
	lentSignature = "# The user's git settings, as runclerk lends them to tasks.\n"
)

// Settings are a user's git settings for one project.
type Settings struct {
	// Paths are what the settings make the user's own git run or obey.
	Paths workspace.GitPaths

	entries []entry
	files   []toolchain.HomeFile // those that settings name
	lfs     []entry              // the commands of the LFS filter, wherever they are set
	config  []byte               // the entries as a file
	digest  string
}

// A ruleFile is a file of rules that a setting names, and that a task gets a copy of.
type ruleFile struct {
	key  string
	name string // in git's XDG folder
	// usual is set if git reads the file there when no setting names one.
	usual bool
}

var ruleFiles = []ruleFile{{"core.excludesfile", "ignore", true}, {"core.attributesfile", "attributes", true}, {"mailmap.file", "mailmap", false}}

// ruleFileName must match the name of a file that a task could have chosen, so that it cannot choose a key file.
var ruleFileName = lazy.Regexp(`(?i)ignore|exclude|attributes|mailmap`)

func unreadable(err error) *Settings {
	// git must not go on without the user's ignore rules. It stops at this line, and names it.
	config := fmt.Appendf(nil, "! git cannot read the user's own settings: %q\n", err)
	return &Settings{config: config, digest: err.Error()}
}

// choose picks the settings to lend. The repository's own need no lending, since tasks see them.
func (r *Reader) choose(entries []entry, watch *files.Watch) *Settings {
	s := &Settings{Paths: workspace.GitPaths{Settings: r.sources(entries)}}
	for _, e := range entries {
		if e.key == "core.hookspath" && r.Place.Repo.Top != "" {
			s.Paths.Hooks = r.resolve(r.top(), e.value)
		}
		if bare := e.withoutLogin(); bare.lent() && !r.inRepository(e) {
			s.entries = append(s.entries, bare)
		}
		if e.key == "filter.lfs.process" || e.key == "filter.lfs.smudge" {
			s.lfs = append(s.lfs, e)
		}
	}
	digest := fmt.Appendf(nil, "%#v", entries)
	for _, rules := range ruleFiles {
		last := -1
		for i, e := range entries {
			if e.key == rules.key {
				last = i
			}
		}
		var content []byte
		switch {
		case last >= 0:
			content = r.lendNamedRules(s, rules, entries[last], watch)
		case rules.usual:
			content = r.readRules(r.inConfigFolder(rules.name), false, watch)
			s.lend(rules, content)
		}
		digest = fmt.Appendf(digest, "%q", content)
	}
	s.config, s.digest = format(s.entries), events.Hash(digest)
	return s
}

// inRepository reports whether a task finds a setting by itself.
func (r *Reader) inRepository(e entry) bool {
	repo := r.Place.Repo
	return e.local && (files.Within(repo.Common, e.origin) || files.Within(repo.Top, e.origin))
}

// lendNamedRules lends the file that a setting names, and returns its content.
func (r *Reader) lendNamedRules(s *Settings, rules ruleFile, e entry, watch *files.Watch) []byte {
	path := r.resolve(r.top(), e.value)
	content := r.readRules(path, e.local || toolchain.InProject(e.origin, r.Place.Root), watch)
	inHome, _ := filepath.Rel(r.Env["HOME"], path) // With no home it is empty, which is not local.
	switch {
	case r.inRepository(e) && filepath.IsLocal(inHome) && !files.Within(r.top(), path) && len(content) > 0:
		// This setting outranks ours, so the copy has to lie where it says.
		s.files = append(s.files, toolchain.HomeFile{Name: inHome, Content: content})
		s.lend(rules, content)
	case filepath.IsLocal(e.value) && !strings.HasPrefix(e.value, "~"):
		// Each repository has a file of its own by that name.
		s.entries = append(s.entries, e)
	default:
		s.lend(rules, content)
	}
	return content
}

// readRules returns a file of rules. To git, one that cannot be read is empty.
func (r *Reader) readRules(path string, tasksChoose bool, watch *files.Watch) []byte {
	target := files.Real(path)
	tasksChoose = tasksChoose || toolchain.InProject(path, r.Place.Root)
	if tasksChoose && !files.Within(r.Place.Root, target) && !ruleFileName().MatchString(filepath.Base(target)) {
		watch.Kind(path)
		return nil
	}
	content, _, _ := watch.Read(path)
	return content
}

func (s *Settings) lend(rules ruleFile, content []byte) {
	s.files = slices.Insert(s.files, 0, toolchain.HomeFile{Name: configFolder + rules.name, Content: append([]byte{}, content...)})
	s.entries = append(s.entries, entry{key: rules.key, value: "~/" + configFolder + rules.name})
}

// ReadOnly says which repositories a task cannot write.
type ReadOnly struct {
	GitFolders []string
	// Scratch is a folder that the task can write, for what git would write in those.
	Scratch string
}

// HomeFiles returns the files that give a task's git these settings. Each file that git reads in a
// home is among them, if only empty, so that none that a task has left there takes effect.
func (s *Settings) HomeFiles(readOnly ReadOnly) []toolchain.HomeFile {
	config := slices.Concat([]byte(lentSignature), s.config)
	files := slices.Clone(s.files)
	if len(s.lfs) > 0 && len(readOnly.GitFolders) > 0 {
		config = append(config, format(includeIn(readOnly.GitFolders, "~/"+readOnlyLFS))...)
		files = append(files, toolchain.HomeFile{Name: readOnlyLFS, Content: format(s.lfsElsewhere(readOnly.Scratch))})
	}
	files = slices.Insert(files, 0, toolchain.HomeFile{Name: configFile, Content: config})
	for _, name := range []string{"config", "ignore", "attributes"} {
		files = append(files, toolchain.HomeFile{Name: configFolder + name, Content: []byte{}})
	}
	return firstOfEachName(files)
}

func firstOfEachName(files []toolchain.HomeFile) []toolchain.HomeFile {
	slices.SortStableFunc(files, func(a, b toolchain.HomeFile) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(files, func(a, b toolchain.HomeFile) bool { return a.Name == b.Name })
}

// lfsElsewhere returns the settings that let LFS work in a read-only repository. LFS stores each file that it looks at,
// even for `git status`, so it gets a store in scratch. The repository's own objects are given to it as an alternate.
func (s *Settings) lfsElsewhere(scratch string) []entry {
	entries := []entry{{key: "lfs.storage", value: filepath.Join(scratch, "git-lfs")}}
	for _, e := range s.lfs {
		e.value = `GIT_ALTERNATE_OBJECT_DIRECTORIES="$(cd "$(git rev-parse --git-path objects)" && pwd)" ` + e.value
		entries = append(entries, e)
	}
	return entries
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, "\n", "?")

// includeIn returns the settings that include a file in some repositories, their worktrees and their submodules.
func includeIn(gitFolders []string, file string) []entry {
	var entries []entry
	for _, folder := range gitFolders {
		for _, below := range []string{"", "/"} {
			entries = append(entries, entry{key: "includeif.gitdir:" + globEscaper.Replace(folder) + below + ".path", value: file})
		}
	}
	return entries
}
