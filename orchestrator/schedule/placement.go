package schedule

import (
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
)

func (w *worker) serves(project string) bool {
	return w.claim.Projects == nil || slices.Contains(w.claim.Projects, project)
}

// suits reports whether the worker could run an execution. One in a folder of this machine needs
// the embedded worker, which is then in every pool.
func (w *worker) suits(req *events.Requested) bool {
	if !req.Remote() {
		return w.embedded()
	}
	return w.claim.Pool == req.Pool && w.serves(req.Project) && w.claim.Ceiling.Exceeded(req.Grants) == ""
}

// unsuited says what a worker would need, to run an execution that none can.
func unsuited(req *events.Requested) string {
	return "no connected worker can take it: it needs one started as `" + workerCommand(req) + "`, with a token for this project"
}

func workerCommand(req *events.Requested) string {
	command := []string{"runclerk", "worker"}
	if req.Pool != "" {
		command = append(command, "--pool", display.Quote(req.Pool))
	}
	var ceiling wire.Ceiling
	for need := ceiling.Exceeded(req.Grants); need != ""; need = ceiling.Exceeded(req.Grants) {
		command = append(command, "--allow", need)
		_ = ceiling.Allow(need) // It has just named that value.
	}
	return strings.Join(command, " ")
}
