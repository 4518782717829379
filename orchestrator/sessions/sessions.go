// Package sessions lists and ends sessions. It joins what the history knows of each with what is live now.
//
// It keeps no state, never shows a caller a project that is not theirs, and lets only a reviewer end another actor's session.
package sessions

import (
	"context"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/history"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// Workers keep the sandboxes of the sessions in this machine's own folders. Those on a team's workers have none.
type Workers interface {
	LiveSessions(context.Context) ([]wire.LiveSession, error)
	EndLiveSession(ctx context.Context, name string) error
}

// A Service answers for sessions.
type Service struct {
	Core    *core.Core
	History *history.History
	Workers Workers
}

// liveness is what is going on at one moment.
type liveness struct {
	open      map[history.SessionKey][]string // the ids of the executions that are not over
	sandboxes []wire.LiveSession
}

func (svc *Service) liveness(ctx context.Context) (live liveness, err error) {
	live.open = map[history.SessionKey][]string{}
	svc.Core.Read(func(r core.Reader) {
		for _, x := range slices.Concat(r.Running(), r.Unstarted()) {
			key := history.SessionOf(x)
			live.open[key] = append(live.open[key], x.ID)
		}
	})
	live.sandboxes, err = svc.Workers.LiveSessions(ctx)
	return live, err
}

func keyOf(s wire.Session) history.SessionKey {
	return history.SessionKey{Name: s.ID, Actor: s.Actor, Project: s.Project, Dir: s.Dir, Remote: s.Remote}
}

// sandboxOf returns a session's sandbox, if it has one.
func (live liveness) sandboxOf(s wire.Session) (wire.LiveSession, bool) {
	i := slices.IndexFunc(live.sandboxes, func(box wire.LiveSession) bool { return box.Name == s.ID && box.Dir == s.Dir })
	if i < 0 || s.Remote {
		return wire.LiveSession{}, false
	}
	return live.sandboxes[i], true
}

// mark says of each session whether it is live.
func (live liveness) mark(sessions []wire.Session) {
	for i, s := range sessions {
		box, found := live.sandboxOf(s)
		sessions[i].Live, sessions[i].TempDir = found || len(live.open[keyOf(s)]) > 0, box.TempDir
	}
}

// List returns the sessions that the caller may see, the last active first.
func (svc *Service) List(ctx context.Context, c access.Caller, list wire.ListSessions) ([]wire.Session, error) {
	live, err := svc.liveness(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for key := range live.open {
		names = append(names, key.Name)
	}
	for _, box := range live.sandboxes {
		names = append(names, box.Name)
	}
	sessions, err := svc.History.Sessions(ctx, min(max(list.Limit, 1), wire.MaxPage), names, c.Projects)
	live.mark(sessions)
	return sessions, err
}

// endWait outlasts the grace between TERM and KILL.
const endWait = 10 * time.Second

// End cancels the open executions of the sessions of one id, and ends their sandboxes. It returns the sessions as they were.
func (svc *Service) End(ctx context.Context, c access.Caller, end wire.EndSession) ([]wire.Session, error) {
	sessions, err := svc.History.FindSessions(ctx, end.ID, c.Projects)
	if err != nil {
		return nil, err
	}
	if sessions, err = endable(c, sessions); err != nil {
		return nil, err
	}
	live, err := svc.liveness(ctx)
	if err != nil {
		return nil, err
	}
	live.mark(sessions)
	var ids []string
	var sandboxed bool
	for _, s := range sessions {
		_, found := live.sandboxOf(s)
		ids, sandboxed = append(ids, live.open[keyOf(s)]...), sandboxed || found
	}
	if err := svc.cancel(ctx, c, ids); err != nil {
		return nil, err
	}
	if sandboxed || len(ids) > 0 && slices.ContainsFunc(sessions, isLocal) { // One that was starting may have made a sandbox since.
		return sessions, svc.Workers.EndLiveSession(ctx, sessions[0].ID)
	}
	return sessions, nil
}

func isLocal(s wire.Session) bool { return !s.Remote }

// endable returns the caller's own among the sessions of one id. If there is none, a reviewer means the others.
func endable(c access.Caller, sessions []wire.Session) ([]wire.Session, error) {
	own := slices.DeleteFunc(slices.Clone(sessions), func(s wire.Session) bool { return s.Actor != c.Actor })
	if len(own) > 0 {
		return own, nil
	}
	return sessions, access.Reviewers.Check(c, "ending another actor's session")
}

// cancel returns once the executions are over, or have had their time to end.
func (svc *Service) cancel(ctx context.Context, c access.Caller, ids []string) error {
	slices.Sort(ids)
	err := svc.Core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error {
		for _, id := range ids {
			s.Cancel(now, c.Actor, id)
		}
		return nil
	})
	deadline := time.Now().Add(endWait)
	for _, id := range ids {
		if err == nil {
			_, err = svc.Core.Await(ctx, id, time.Until(deadline), nil)
		}
	}
	return err
}
