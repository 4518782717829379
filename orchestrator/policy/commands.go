package policy

import (
	"fmt"
	"maps"
	stdpath "path"
	"slices"
	"strings"
	"unicode"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
)

// A Command is the part of a [tasks.NAME] that defines a command task. It defines none if Run is nil.
type Command struct {
	Run         *[]string `toml:"run" json:"run,omitzero"`
	Description *string   `toml:"description" json:"-"`
	Dir         *string   `toml:"dir" json:"dir,omitzero"`
	Args        *bool     `toml:"args" json:"args,omitzero"`
}

const commandPrefix = wire.CommandRunner + ":"

// commandName returns the name of the task that a table of this name would define.
func commandName(table string) string { return strings.TrimPrefix(table, commandPrefix) }

// folder returns where the task starts, relative to the project's root, or "" for the root.
func (c Command) folder() string {
	if dir := stdpath.Clean(value(c.Dir)); dir != "." {
		return dir
	}
	return ""
}

func (f *File) checkCommands() error {
	for _, name := range slices.Sorted(maps.Keys(f.Tasks)) {
		if fault := f.commandFault(name); fault != "" {
			return wire.Errorf(wire.InvalidConfig, "%s: [tasks.%s] %s", wire.PolicyFile, display.Path(name), fault)
		}
	}
	return nil
}

// commandFault says what is wrong with the command in a table, if anything is.
func (f *File) commandFault(table string) string {
	c, name := f.Tasks[table].Command, commandName(table)
	run, dir := value(c.Run), c.folder()
	switch {
	case c == Command{}:
	case c.Run == nil:
		return `has description, dir or args, which only a command task takes: add run = ["PROGRAM", "ARGUMENT"], or remove them`
	case len(run) == 0 || strings.TrimSpace(run[0]) == "":
		return `has no program in run: write one as in run = ["make", "test"]`
	case strings.ContainsRune(strings.Join(run, "")+dir, 0):
		return "has a NUL in run or dir, which no program takes: remove it"
	case dir == ".." || dir == "~" || strings.HasPrefix(dir, "../") || strings.HasPrefix(dir, "~/") || stdpath.IsAbs(dir):
		return fmt.Sprintf("has dir = %q, which is not relative to the project or leaves it: name a folder inside it, such as \"server\"", *c.Dir)
	case name == "" || name[0] == '-' || strings.ContainsFunc(name, unicode.IsControl):
		return "cannot be asked for by that name: give it one such as [tasks.test]"
	case strings.HasPrefix(name, "just:") || strings.HasPrefix(name, "mise:") || strings.HasPrefix(name, commandPrefix):
		return "has run, and a name that picks a runner's task: rename it, or remove run"
	case name != table && f.Tasks[name].Run != nil:
		return fmt.Sprintf("and [tasks.%s] both have run: keep one", display.Path(name))
	}
	return ""
}

// commandTasks returns the tasks that the file defines, by name.
func (f *File) commandTasks() (tasks []wire.Task) {
	for _, table := range slices.Sorted(maps.Keys(f.Tasks)) {
		if c := f.Tasks[table].Command; c.Run != nil {
			tasks = append(tasks, c.task(commandName(table)))
		}
	}
	return tasks
}

func (c Command) task(name string) wire.Task {
	t := wire.Task{Runner: wire.CommandRunner, Name: name, Description: value(c.Description), Exposure: wire.Open, Argv: *c.Run, Dir: c.folder()}
	words := make([]string, len(t.Argv))
	for i, word := range t.Argv {
		words[i] = display.Quote(word)
	}
	t.Text = strings.Join(words, " ")
	if t.Dir != "" {
		t.Text = "cd " + display.Quote(t.Dir) + " && " + t.Text
	}
	if value(c.Args) {
		t.Parameters = []wire.Parameter{{Name: wire.ExtraName, Variadic: true}}
	}
	return t
}
