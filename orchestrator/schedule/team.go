package schedule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
)

func (s *State) applyTeam(e events.Event) {
	switch data := e.Data.(type) {
	case *events.Named:
		s.origins[e.Subject] = data.Origin
	case *events.Pushed:
		s.pushed[e.Subject] = data
	}
}

// Pushed returns what was last pushed under each project's name. The caller must not change it.
func (s *State) Pushed() map[string]*events.Pushed { return s.pushed }

// Pinned returns the snapshots of a project that executions and reviews need, however old they are.
func (s *State) Pinned(project string) (snapshots []string) {
	if trusts := s.trust[project]; len(trusts) > 0 {
		snapshots = append(snapshots, trusts[len(trusts)-1].Snapshot)
	}
	if base, ok := s.bases[project]; ok {
		snapshots = append(snapshots, base.Snapshot, base.Shown)
	}
	for _, x := range s.open {
		if x.Requested.Project == project {
			snapshots = append(snapshots, x.Requested.Snapshot, x.Requested.ApprovedSnapshot())
		}
	}
	return snapshots
}

func (w *worker) serves(project string) bool {
	return w.claim.Projects == nil || slices.Contains(w.claim.Projects, project)
}

// suits reports whether the worker could run an execution. One in a folder of this machine needs
// the embedded worker, which is then in every pool.
func (w *worker) suits(req *events.Requested) bool {
	if req.Snapshot == "" {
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

// Installing says which tool a running execution waits for its worker to install, if any.
func (s *State) Installing(id string) string {
	if x := s.open[id]; x != nil && x.Status == events.Running {
		for _, other := range s.workers[x.Started.Session].running {
			if r := other.Requested; r.For == id {
				return fmt.Sprintf("its worker is installing %s@%s first, as execution %s", r.Task, r.Version, other.ID)
			}
		}
	}
	return ""
}

// StartInstall records an install that a running execution has found it needs, and starts it on the
// same worker, in the slot that the execution holds meanwhile.
func (s *State) StartInstall(now time.Time, session, id string, install *events.Requested, outputAfter uint64) error {
	x := s.open[install.For]
	if x == nil || x.Status != events.Running || x.Started.Session != session || s.open[id] != nil {
		return wire.Errorf(wire.Conflict, "execution %s is not running on this worker", install.For)
	}
	s.record(now, x.Actor, id, install)
	s.start(now, s.open[id], s.workers[session], outputAfter)
	return nil
}
