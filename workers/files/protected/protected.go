// Package protected names the files of a project that the user's own tools run or obey by
// themselves: git's hooks, and the settings of agent clients, editors and shells. A task that
// could write one would get out of its sandbox. The package matches paths and does no I/O.
//
// Paths are clean, separated by slashes, and relative to the project's root. Letter case is ignored,
// since it is on some of the file systems that a project travels to.
package protected

import (
	"path"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
)

// repositoryMark is the file that makes git take any folder for a repository, and obey the config
// beside it. It counts only in capitals, since "head" is a common name.
const repositoryMark = "HEAD"

// Rules adapt the list to one project. The zero Rules are the list alone.
type Rules struct {
	// Extra are protected as well. See [HookPaths].
	Extra Paths
	// Granted are the paths that a person has opened with write. Each opens the protected paths at or
	// below it. The root itself opens nothing.
	Granted []string
	// Policy protects runclerk's own files too, in every folder and whatever is granted.
	Policy bool
}

// IsPolicy reports whether a path is protected as one of runclerk's own files.
func (r Rules) IsPolicy(file string) bool {
	if !r.Policy {
		return false
	}
	name := fold(path.Base(file))
	return name == wire.PolicyFile || name == wire.SettingsFile
}

// Find reports whether a task must leave a path alone. It also returns the protected file or
// folder, which is the path itself or one of its parents.
func (r Rules) Find(file string) (entry string, found bool) {
	if r.IsPolicy(file) {
		return file, true
	}
	names := strings.Split(file, "/")
	folded := strings.Split(fold(file), "/")
	if slices.ContainsFunc(r.Granted, func(granted string) bool { return startsWith(names, granted) }) {
		return "", false
	}
	inPackage := false
	for end := 1; end <= len(names); end++ {
		if !inPackage && listed(folded[:end]) || r.Extra.has(folded[:end]) {
			return path.Join(names[:end]...), true
		}
		inPackage = inPackage || slices.Contains(packageFolders, folded[end-1])
	}
	if !inPackage && names[len(names)-1] == repositoryMark {
		return file, true
	}
	return "", false
}

// MarksRepository reports whether an entry that [Rules.Find] has returned makes its folder a repository.
func MarksRepository(entry string) bool {
	name := path.Base(entry)
	return fold(name) == ".git" || name == repositoryMark
}

// Governed returns the folder in which a tool obeys an entry. For .github/hooks it is the one above .github.
func Governed(entry string) string {
	folder := path.Dir(entry)
	if len(Inside(folder)) > 0 {
		return path.Dir(folder)
	}
	return folder
}

// Leads reports whether a path is a folder on the way to a protected one, as .github is. It may be
// a real folder, but a symlink there would choose what the protected path means.
func (r Rules) Leads(file string) bool {
	return r.Extra.Leads(file) || len(Inside(file)) > 0
}

// Inside returns the patterns of what is protected in a folder that is not protected as a whole,
// such as "hooks" for .github.
func Inside(folder string) (names []string) {
	prefix := path.Base(fold(folder)) + "/"
	for _, pattern := range patterns {
		if name, found := strings.CutPrefix(pattern, prefix); found && !InPackage(folder) {
			names = append(names, name)
		}
	}
	return names
}

// Paths are files, and folders with all below them. The last element of each may have one star.
type Paths []string

// Holds reports whether a path is one of them, or lies below one.
func (p Paths) Holds(file string) bool {
	folded := strings.Split(fold(file), "/")
	for end := range folded {
		if p.has(folded[:end+1]) {
			return true
		}
	}
	return false
}

// Leads reports whether a path is a folder on the way to one of them.
func (p Paths) Leads(file string) bool {
	prefix := fold(file) + "/"
	return slices.ContainsFunc(p, func(held string) bool { return strings.HasPrefix(fold(held), prefix) })
}

func (p Paths) has(folded []string) bool {
	last := len(folded) - 1
	return slices.ContainsFunc(p, func(held string) bool {
		if strings.Count(held, "/") != last {
			return false
		}
		names := strings.Split(fold(held), "/")
		return slices.Equal(names[:last], folded[:last]) && matches(names[last], folded[last])
	})
}

// InPackage reports whether a path is or lies in a folder of installed packages, such as node_modules.
func InPackage(file string) bool {
	for name := range strings.SplitSeq(fold(file), "/") {
		if slices.Contains(packageFolders, name) {
			return true
		}
	}
	return false
}

// HookPaths returns what to add to [Rules.Extra] for a core.hooksPath that lies in the project.
// Husky points that at a folder named "_", whose hooks call the scripts beside it.
func HookPaths(hooksPath string) []string {
	if path.Base(hooksPath) == "_" {
		hooksPath = path.Dir(hooksPath)
	}
	if hooksPath == "." {
		return slices.Clone(hookNames)
	}
	return []string{hooksPath}
}

// hookNames are the hooks that git runs in a working tree.
var hookNames = []string{
	"applypatch-msg", "commit-msg", "post-applypatch", "post-checkout", "post-commit", "post-index-change",
	"post-merge", "post-rewrite", "pre-applypatch", "pre-auto-gc", "pre-commit", "pre-merge-commit", "pre-push",
	"pre-rebase", "prepare-commit-msg", "reference-transaction", "sendemail-validate",
}

func startsWith(names []string, prefix string) bool {
	wanted := strings.Split(prefix, "/")
	return len(wanted) <= len(names) && slices.Equal(names[:len(wanted)], wanted)
}

// listed reports whether a pattern matches the last elements of a path.
func listed(folded []string) bool {
	name := folded[len(folded)-1]
	for _, pattern := range patterns {
		folder, last, nested := strings.Cut(pattern, "/")
		if !nested && matches(pattern, name) || nested && len(folded) > 1 && folded[len(folded)-2] == folder && matches(last, name) {
			return true
		}
	}
	return false
}

// matches compares a name with a pattern that has at most one star.
func matches(pattern, name string) bool {
	prefix, suffix, starred := strings.Cut(pattern, "*")
	if !starred {
		return name == pattern
	}
	rest, found := strings.CutPrefix(name, prefix)
	return found && strings.HasSuffix(rest, suffix)
}

// fold goes through upper case, so that letters such as the long s end up as their plain form.
func fold(file string) string { return strings.ToLower(strings.ToUpper(file)) }
