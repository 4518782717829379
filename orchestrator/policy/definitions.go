package policy

import "github.com/runclerk/runclerk/events/wire"

// Definitions returns a task in its author's words, and then each task that it may run.
func (p *Project) Definitions(t *wire.Task) (definitions []wire.Definition) {
	for _, task := range append([]*wire.Task{t}, p.dependencies(t)...) {
		if task != t || len(definitions) == 0 {
			definitions = append(definitions, wire.Definition{Name: task.Name, Description: task.Description, Question: task.Question, Text: task.Text})
		}
	}
	return definitions
}
