package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/files/protected"
)

// Exemptions say where a task may create protected names after all: in the folders into which builds clone and unpack
// other people's projects, and which nobody opens as a project. They apply both in the sandbox and to the files that
// come back from a worker.
//
// They are based on git's index, which a task cannot write, and never on a .gitignore as it is on disk. Answers are
// kept, so one value serves one task, on one goroutine at a time. Paths are relative to the project's root. Where git
// cannot answer, nothing that depends on it is exempt.
type Exemptions struct {
	Place
	Git     files.Git       // runs in the root, and can read Scratch
	Scratch string          // an existing folder that no task can write
	Extra   protected.Paths // see [Protections]; these are never exempt

	tracked map[string]bool // the index's files and their folders, from the repository's top
	folders map[string]bool // those of them that are folders
	ignored map[string]bool // by folder, from the top
	replica string          // a working tree with nothing but folders and the index's .gitignore files
}

// Close removes what was put in Scratch.
func (e *Exemptions) Close() {
	if e.replica != "" {
		_ = os.RemoveAll(e.replica) // What stays does no harm.
	}
}

// Exempt reports whether a task may change an entry that [protected.Rules.Find] has returned.
func (e *Exemptions) Exempt(ctx context.Context, entry string) bool {
	return e.Vendored(ctx, entry) || !e.named(entry) && e.ignores(ctx, protected.Governed(entry))
}

// named reports whether an entry holds, or lies in, something that the project's own settings point to.
func (e *Exemptions) named(entry string) bool {
	return e.Extra.Holds(entry) || e.Extra.Leads(entry)
}

// ignores reports whether a folder holds no tracked file, and is ignored by rules that no task wrote.
func (e *Exemptions) ignores(ctx context.Context, folder string) bool {
	if folder == "." || e.Repo.Top == "" || !e.readIndex(ctx) {
		return false
	}
	// Everything below an ignored folder is ignored, so checking the parent first saves most calls to git.
	if e.ignores(ctx, filepath.Dir(folder)) {
		return true
	}
	name := e.fromTop(folder)
	ignored, known := e.ignored[name]
	if !known {
		ignored = !e.tracked[name] && e.checkIgnore(ctx, name) == nil
		e.ignored[name] = ignored
	}
	return ignored
}

// AllowsLink reports whether a task may put a symlink at a path. In place of one of the project's own
// folders, a link could make an exempt folder the one that a person opens. If git cannot answer,
// every link is allowed, since builds cannot do without them.
func (e *Exemptions) AllowsLink(ctx context.Context, path string) bool {
	return !e.readIndex(ctx) || !e.folders[e.fromTop(path)]
}

// Unignored returns the entries that are exempt as ignored, but that the .gitignore files on disk leave for git to add.
func (e *Exemptions) Unignored(ctx context.Context, rules protected.Rules) (entries []string) {
	if e.Repo.Top == "" {
		return nil
	}
	out, _ := e.Git(ctx, ".", "ls-files", "-z", "--others", "--exclude-standard") // If it fails, so would git add.
	for file := range strings.SplitSeq(string(out), "\x00") {
		if strings.HasSuffix(file, "/") { // That is a repository of its own.
			file += ".git"
		}
		entry, found := rules.Find(file)
		if found && !slices.Contains(entries, entry) && !e.Vendored(ctx, entry) && e.Exempt(ctx, entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// checkIgnore returns nil if git ignores a folder of the replica.
func (e *Exemptions) checkIgnore(ctx context.Context, folder string) (err error) {
	if e.replica == "" {
		e.replica, err = os.MkdirTemp(e.Scratch, "runclerk-ignores")
		if err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Join(e.replica, folder), 0o700); err != nil {
		return err
	}
	for dir := folder; dir != "."; {
		dir = filepath.Dir(dir)
		if err := e.replicate(ctx, filepath.Join(dir, ".gitignore")); err != nil {
			return err
		}
	}
	_, err = e.Git(ctx, ".", "-C", e.replica, "--git-dir", e.Repo.Dir, "--work-tree", ".", "check-ignore", "--quiet", "--", "./"+folder)
	return err
}

// replicate puts the index's version of a file, if it has one, in the replica.
func (e *Exemptions) replicate(ctx context.Context, name string) error {
	file := filepath.Join(e.replica, name)
	if _, err := os.Lstat(file); err == nil || !e.tracked[name] {
		return nil
	}
	content, err := e.Git(ctx, ".", "cat-file", "blob", ":0:"+name)
	if err != nil {
		return err
	}
	return os.WriteFile(file, content, 0o600)
}

// Vendored reports whether an entry is exempt as part of a dependency's copy, below a folder named vendor.
// A folder with tracked files is the project's own, unless the record of a tool that rewrites it is tracked too.
func (e *Exemptions) Vendored(ctx context.Context, entry string) bool {
	folder := protected.Governed(entry)
	names := strings.Split(folder, "/")
	at := slices.Index(names[:len(names)-1], "vendor")
	if at < 0 || e.named(entry) || protected.MarksRepository(entry) || e.inOwnRepository(folder) || !e.readIndex(ctx) {
		return false
	}
	records := protected.VendorRecords(filepath.Join(names[:at+1]...), names[at+1])
	return !e.tracked[e.fromTop(folder)] || slices.ContainsFunc(records, func(record string) bool { return e.tracked[e.fromTop(record)] })
}

// inOwnRepository reports whether a folder is in a repository below the root, where a person may work.
func (e *Exemptions) inOwnRepository(folder string) bool {
	for dir := folder; dir != "."; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(e.Root, dir, ".git")); !errors.Is(err, fs.ErrNotExist) {
			return true
		}
	}
	return false
}

// readIndex fills in tracked, and reports whether it could. Outside a repository nothing is tracked.
func (e *Exemptions) readIndex(ctx context.Context) bool {
	if e.tracked != nil || e.Repo.Top == "" {
		return true
	}
	out, err := e.Git(ctx, ".", "-C", e.Repo.Top, "ls-files", "-z", "--stage")
	if err != nil {
		return false
	}
	e.tracked, e.folders, e.ignored = map[string]bool{}, map[string]bool{}, map[string]bool{}
	const submoduleMode = "160000 "
	for entry := range strings.SplitSeq(string(out), "\x00") {
		_, file, _ := strings.Cut(entry, "\t")
		if strings.HasPrefix(entry, submoduleMode) {
			e.folders[file] = true
		}
		for name := file; !e.tracked[name]; name = filepath.Dir(name) {
			e.tracked[name], e.folders[filepath.Dir(name)] = true, true
		}
	}
	return true
}

func (e *Exemptions) fromTop(path string) string {
	rel, _ := filepath.Rel(e.Repo.Top, filepath.Join(e.Root, path)) // With no repository it is "", which is not tracked.
	return rel
}
