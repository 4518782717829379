package machine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/holder"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/workers/egress"
	"github.com/runclerk/runclerk/workers/files"
)

const (
	// DefaultSessionTimeout is how long a session lasts with no command.
	DefaultSessionTimeout = time.Hour
	defaultMaxSessions    = 64
)

// sessions are the live sessions of a machine.
type sessions struct {
	config    *Config
	listeners egress.HostListeners
	// changing is held for a session while a command joins it, and while it ends. Those can take a while.
	changing keyedLocks

	mu   sync.Mutex
	live map[sessionKey]*session
	// narrowings holds the latest for each project or worktree that had executions running then.
	narrowings []wire.NarrowSessions
}

func (all *sessions) lock(key sessionKey) (unlock func()) {
	return all.changing.lock(key.name + "\x00" + key.root)
}

// join adds an execution to its session, which it starts if need be. The execution must leave it.
func (all *sessions) join(x *execution, cancel context.CancelCauseFunc) (membership, error) {
	key := sessionKey{x.request.Session, x.project.place.Root}
	if err := all.makeRoom(key); err != nil {
		return membership{}, err
	}
	defer all.lock(key)()
	s, err := all.open(key, x.request.Project)
	if err != nil {
		return membership{}, err
	}
	grants := x.inputs.Shared.Grants
	if all.overtaken(x, s) {
		return membership{}, wire.Errorf(wire.Untrusted, "the grants of [exec] changed just as this was to start, so nothing was run: ask again")
	}
	switch box := s.box; {
	case box == nil:
	case box.Ended():
		all.closeBox(s, nil) // Its commands are lost, and say so themselves.
	case box.level != x.level || !mayGoOn(box.grants, &grants):
		all.closeBox(s, endedByTrust)
	}
	box := s.box
	if box == nil {
		if box, err = all.openBox(s, x.level, grants); err != nil {
			return membership{}, err
		}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	s.box, box.grants, s.lastUsed = box, keepUnmarked(box.grants, grants), time.Now()
	s.running[x] = cancel
	all.watchHolder(s, x.inputs.Shared.Holder)
	return membership{session: s, box: box, tempDir: s.tempDir}, nil
}

// overtaken reports whether an execution's grants were taken away between its start and its joining a session.
func (all *sessions) overtaken(x *execution, s *session) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.ContainsFunc(all.narrowings, func(now wire.NarrowSessions) bool {
		return s.fallsUnder(now) && slices.Contains(now.Running, x.id) && !mayGoOn(x.inputs.Shared.Grants, now.Exec)
	})
}

func (s *session) fallsUnder(now wire.NarrowSessions) bool {
	return s.project == now.Project && (now.Dir == "" || s.root == now.Dir)
}

func (all *sessions) remember(now wire.NarrowSessions) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.narrowings = slices.DeleteFunc(all.narrowings, func(old wire.NarrowSessions) bool { return old.Project == now.Project && old.Dir == now.Dir })
	if len(now.Running) > 0 {
		all.narrowings = append(all.narrowings, now)
	}
}

func (all *sessions) leave(x *execution) {
	s := x.member.session
	if s == nil {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	s.running[x](nil)
	delete(s.running, x)
	s.lastUsed = time.Now()
}

// open returns a session whose temp folder exists. The caller holds its lock.
func (all *sessions) open(key sessionKey, project string) (*session, error) {
	all.mu.Lock()
	s := all.live[key]
	all.mu.Unlock()
	if s != nil {
		return s, files.MakeSessionTemp(s.tempDir) // The client's tools may have removed it.
	}
	now := time.Now()
	s = &session{
		sessionKey: key, project: project, tempDir: files.SessionTemp(all.config.DataDir, key.name, key.root), started: now, lastUsed: now,
		running: map[*execution]context.CancelCauseFunc{}, holders: map[wire.Holder]bool{},
	}
	if err := claimTemp(s.tempDir); err != nil {
		return nil, err
	}
	s.watching, s.unwatch = context.WithCancel(context.Background())
	all.mu.Lock()
	defer all.mu.Unlock()
	s.idle = time.AfterFunc(all.timeout(), func() { all.endIf(s, endedByIdling, all.hasIdledOut) })
	all.live[key] = s
	return s, nil
}

func (all *sessions) timeout() time.Duration {
	return cmp.Or(all.config.SessionTimeout, DefaultSessionTimeout)
}

// hasIdledOut also sets the session's timer again, if it has not.
func (all *sessions) hasIdledOut(s *session) bool {
	left := all.timeout()
	if len(s.running) == 0 {
		left -= time.Since(s.lastUsed)
	}
	if left > 0 {
		s.idle.Reset(left)
	}
	return left <= 0
}

// watchHolder makes a session end once all its holders have. The caller holds mu.
func (all *sessions) watchHolder(s *session, h wire.Holder) {
	if s.holders[h] || !holder.Visible(h) {
		return
	}
	s.holders[h] = true
	panics.Go("watching a session's client", func() {
		if holder.Await(s.watching, h) != nil {
			return // The session has ended, or will when it is idle.
		}
		all.endIf(s, endedByHolder, func(s *session) bool {
			delete(s.holders, h)
			return len(s.holders) == 0
		})
	})
}

// makeRoom ends the session that has been unused the longest, if a new one would be too many. One with processes stays.
func (all *sessions) makeRoom(key sessionKey) error {
	most := cmp.Or(all.config.MaxSessions, defaultMaxSessions)
	all.mu.Lock()
	full := all.live[key] == nil && len(all.live) >= most
	all.mu.Unlock()
	if !full {
		return nil
	}
	for _, s := range all.list() {
		if all.describe(s).Processes == 0 && all.endIf(s, endedByIdling, func(s *session) bool { return len(s.running) == 0 }) {
			return nil
		}
	}
	return wire.Errorf(wire.LimitExceeded, "%d sessions have processes running, which is the limit, so nothing was run: end one with `runclerk sessions end ID`", most)
}

// endIf ends a session if it is still live and due agrees, and reports whether it did. due is called with mu held.
func (all *sessions) endIf(s *session, why error, due func(*session) bool) bool {
	defer all.lock(s.sessionKey)()
	all.mu.Lock()
	ends := all.live[s.sessionKey] == s && due(s)
	all.mu.Unlock()
	if !ends {
		return false
	}
	s.idle.Stop()
	s.unwatch()
	all.closeBox(s, why)
	releaseTemp(s.tempDir)
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.live, s.sessionKey)
	return true
}

func always(*session) bool { return true }

// closeBox ends a session's processes, and cancels its commands if there is a cause. The caller holds its lock.
func (all *sessions) closeBox(s *session, cause error) {
	all.mu.Lock()
	box := s.box
	s.box = nil
	for _, cancel := range s.running {
		if cause != nil {
			cancel(cause)
		}
	}
	all.mu.Unlock()
	if box != nil {
		box.Close()
	}
}

// list returns the live sessions, the longest unused first.
func (all *sessions) list() []*session {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.SortedFunc(maps.Values(all.live), func(a, b *session) int { return a.lastUsed.Compare(b.lastUsed) })
}

func (all *sessions) describe(s *session) wire.LiveSession {
	all.mu.Lock()
	live, box := wire.LiveSession{Name: s.name, Dir: s.root, TempDir: s.tempDir, Started: s.started, LastUsed: s.lastUsed}, s.box
	all.mu.Unlock()
	if box != nil {
		live.Processes = box.Processes()
	}
	return live
}

// Sessions lists the live sessions, the longest unused first.
func (m *Machine) Sessions() (live []wire.LiveSession) {
	for _, s := range m.sessions.list() {
		live = append(live, m.sessions.describe(s))
	}
	return live
}

// HasSessions reports whether any session is live.
func (m *Machine) HasSessions() bool { return len(m.sessions.list()) > 0 }

// EndSession ends the sessions of a name, in every worktree, and returns them as they were. Their processes are dead by then.
func (m *Machine) EndSession(name string) (ended []wire.LiveSession) {
	for _, s := range m.sessions.list() {
		if s.name != name {
			continue
		}
		live := m.sessions.describe(s)
		if m.sessions.endIf(s, endedByUser, always) {
			ended = append(ended, live)
		}
	}
	return ended
}

// NarrowSessions ends what runs in sessions with more than [exec] now grants. Their temp folders stay.
func (m *Machine) NarrowSessions(_ context.Context, now wire.NarrowSessions) (wire.None, error) {
	m.sessions.remember(now)
	var closing panics.WaitGroup
	for _, s := range m.sessions.list() {
		if !s.fallsUnder(now) {
			continue
		}
		closing.Go(func() {
			defer m.sessions.lock(s.sessionKey)()
			if s.box != nil && !mayGoOn(s.box.grants, now.Exec) {
				m.sessions.closeBox(s, endedByTrust)
			}
		})
	}
	closing.Wait()
	return wire.None{}, nil
}

// Close ends every session. No execution may start after it.
func (m *Machine) Close() {
	var ending panics.WaitGroup
	for _, s := range m.sessions.list() {
		ending.Go(func() { m.sessions.endIf(s, ErrStopping, always) })
	}
	ending.Wait()
	m.sweepTemps()
}
