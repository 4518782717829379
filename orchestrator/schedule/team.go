package schedule

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
)

func (s *State) applyTeam(e events.Event) {
	switch data := e.Data.(type) {
	case *events.TokenCreated:
		s.tokens[e.Subject] = data
	case *events.TokenRevoked:
		delete(s.tokens, e.Subject)
	case *events.Named:
		s.origins[e.Subject] = data.Origin
	case *events.Pushed:
		s.pushed[e.Subject] = data
	}
}

// Token returns the token of a name, if that is good now.
func (s *State) Token(now time.Time, name string) (wire.Identity, bool) {
	t := s.tokens[name]
	if t == nil {
		return wire.Identity{}, false
	}
	return wire.Identity{Name: name, Role: t.Role, Projects: t.Projects, Expires: t.Expires}, t.Expires.IsZero() || now.Before(t.Expires)
}

// Identify returns the token that has a hash, if that is good now.
func (s *State) Identify(now time.Time, sha256 string) (wire.Identity, bool) {
	for name, t := range s.tokens {
		if t.SHA256 == sha256 {
			return s.Token(now, name)
		}
	}
	return wire.Identity{}, false
}

// Tokens returns the tokens that are not revoked, by name. Some may have expired.
func (s *State) Tokens(now time.Time) []wire.Identity {
	all := []wire.Identity{}
	for _, name := range slices.Sorted(maps.Keys(s.tokens)) {
		id, _ := s.Token(now, name)
		all = append(all, id)
	}
	return all
}

// CreateToken adds a token. Adding the same one again does nothing.
func (s *State) CreateToken(now time.Time, actor string, t wire.NewToken) error {
	if owner, known := s.Identify(now, t.SHA256); known && owner.Name == t.Name {
		return nil
	} else if _, taken := s.Token(now, t.Name); taken || known {
		return wire.Errorf(wire.Conflict, "there is a token named %s already: revoke it first, or choose another name", t.Name)
	}
	return s.Record(now, actor, t.Name, &events.TokenCreated{Role: t.Role, Projects: t.Projects, SHA256: t.SHA256, Expires: t.Expires})
}

// RevokeToken ends a token. What its holder asked for and has not started is rejected.
func (s *State) RevokeToken(now time.Time, actor, name string) error {
	if s.tokens[name] == nil {
		return wire.Errorf(wire.NotFound, "there is no token named %.60q: `runclerk token list` shows them", name)
	}
	s.record(now, actor, name, &events.TokenRevoked{})
	s.finishAll(now, actor, events.Finished{Status: events.Rejected, Reason: "the token that asked for it was revoked"},
		func(x *events.Execution) bool { return x.Actor == name && x.Status != events.Running })
	return nil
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
