// Package entrypoints finds the usual ways to build and test a project, in the files of Make,
// package.json, Taskfile, Go, Cargo, Python, Maven and Gradle.
//
// It only reads text. It must never start a tool to ask it, since each of them can run the
// project's code even for a listing, and nothing is trusted yet. What it misses is still open to a shell command.
package entrypoints

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/textfile"
)

// An Entry is one way to run a project's tool.
type Entry struct {
	Name        string // as the tool knows it, so two tools may have the same
	Tool        string
	Run         []string
	Description string
	TakesArgs   bool // words can be appended, and stay text
	Confirms    bool // the tool would ask a person first, and Run answers for them
}

// A finder returns one tool's entries. It returns none for a project that does not use the tool.
type finder func(fs.FS) ([]Entry, error)

// Find returns a project's entries: first those that its authors wrote, and then those that come
// with its language. A file that cannot be read is one of the problems, and the others still count.
func Find(project fs.FS) (entries []Entry, problems []error) {
	for _, find := range []finder{makeTargets, taskfileTasks, packageScripts, goCommands, cargoCommands, pythonCommands, mavenGoals, gradleTasks} {
		found, err := find(project)
		if err != nil {
			problems = append(problems, err)
		}
		for _, entry := range found {
			if plainName(entry.Name) {
				entry.Description = oneLine(entry.Description)
				entries = append(entries, entry)
			}
		}
	}
	return entries, problems
}

// plainName reports whether a tool would take a word for a name, and not for a flag, a pattern or a variable.
func plainName(name string) bool {
	const longest = 60
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.:/", r)
	}
	return name != "" && len(name) <= longest && !strings.ContainsFunc(name, special) && !strings.ContainsAny(name[:1], "_-.:/")
}

func oneLine(text string) string {
	const longest = 100
	return display.Clip(strings.Join(strings.Fields(display.Plain([]byte(text))), " "), longest)
}

const maxFileBytes = 8 << 20

// firstPresent returns the first of the names that is a file, or "".
func firstPresent(project fs.FS, names ...string) string {
	i := slices.IndexFunc(names, func(name string) bool {
		info, err := fs.Stat(project, name)
		return err == nil && info.Mode().IsRegular()
	})
	if i < 0 {
		return ""
	}
	return names[i]
}

func has(project fs.FS, names ...string) bool { return firstPresent(project, names...) != "" }

// readFirst returns the name and the text of the first file that exists. The name is "" if none does.
func readFirst(project fs.FS, names ...string) (name, text string, err error) {
	name = firstPresent(project, names...)
	if name == "" {
		return "", "", nil
	}
	if info, err := fs.Stat(project, name); err == nil && info.Size() > maxFileBytes {
		return name, "", unreadable(name, fmt.Errorf("it is over the limit of %d MiB", maxFileBytes>>20))
	}
	content, readErr := fs.ReadFile(project, name)
	content, err = textfile.Decode(content)
	if err := errors.Join(readErr, err); err != nil {
		return name, "", unreadable(name, err)
	}
	return name, strings.ReplaceAll(string(content), "\r\n", "\n"), nil
}

func unreadable(name string, cause error) error {
	return fmt.Errorf("no task is proposed from %s, which cannot be read: %w", name, cause)
}
