package policy

import "github.com/runclerk/runclerk/events/wire"

// Definitions returns the source of a task, and then that of each task that it may run.
func (p *Policy) Definitions(t *wire.Task) (definitions []wire.Definition) {
	for _, task := range append([]*wire.Task{t}, p.dependencies(t)...) {
		if task != t || len(definitions) == 0 {
			definitions = append(definitions, wire.Definition{Name: task.Name, Description: task.Description, Question: task.Question, Text: task.Text})
		}
	}
	return definitions
}
