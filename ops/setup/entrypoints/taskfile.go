package entrypoints

import (
	"io/fs"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// taskfileNames are in the order in which Task looks for them.
var taskfileNames = []string{
	"Taskfile.yml", "taskfile.yml", "Taskfile.yaml", "taskfile.yaml",
	"Taskfile.dist.yml", "taskfile.dist.yml", "Taskfile.dist.yaml", "taskfile.dist.yaml",
}

// taskfileTasks take no arguments, since Task reads even the words after "--" as templates.
func taskfileTasks(project fs.FS) (entries []Entry, err error) {
	name, text, err := readFirst(project, taskfileNames...)
	if err != nil {
		return nil, err
	}
	var file struct{ Tasks map[string]yaml.Node }
	if err := yaml.Unmarshal([]byte(text), &file); err != nil {
		return nil, unreadable(name, err)
	}
	for _, taskName := range slices.Sorted(maps.Keys(file.Tasks)) {
		var task struct {
			Desc     string
			Internal bool
			Prompt   yaml.Node
		}
		// A task may also be one command or a list of them.
		if node := file.Tasks[taskName]; node.Kind == yaml.MappingNode {
			if err := node.Decode(&task); err != nil {
				return nil, unreadable(name, err)
			}
		}
		if task.Internal {
			continue
		}
		entry := Entry{Name: taskName, Tool: "task", Run: []string{"task", "--exit-code"}, Description: task.Desc, Confirms: !task.Prompt.IsZero()}
		if entry.Confirms {
			entry.Run = append(entry.Run, "--yes")
		}
		entry.Run = append(entry.Run, taskName)
		entries = append(entries, entry)
	}
	return entries, nil
}
