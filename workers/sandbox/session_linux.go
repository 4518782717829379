package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxIdleLanes is how many idle lanes a session keeps, so that a command finds its room built.
	maxIdleLanes = 3
	// helperPatience is how long a session's helper may take to exit.
	helperPatience = 5 * time.Second
)

// A Session is a sandbox that several commands share, also at the same time. At the full level they have one /tmp,
// /dev/shm, loopback and process namespace, and each has its own view. What a command leaves running stays, with that
// command's view, judge and network, until the session is closed or its worker dies. It is safe for concurrent use.
type Session struct {
	pool     *HelperPool
	commands atomic.Uint64 // counts those that were started

	asking sync.Mutex // held for each exchange with the helper
	helper *helper
	ended  <-chan struct{} // closed when the helper has gone

	mu     sync.Mutex
	lanes  []*lane // the oldest first
	closed bool
}

// A lane is one of a session's ways to its helper.
type lane struct {
	*helper
	busy bool
}

// OpenSession starts a session, which must be closed.
func (p *HelperPool) OpenSession(config SessionConfig) (*Session, error) {
	h, err := startHelperFor(config.Level)
	if err != nil {
		return nil, unavailable(config.Level, err)
	}
	h.view = &View{Level: config.Level}
	ended := h.tenants.add(0, nil) // Nothing removes it but the helper's end.
	err = h.prepare(request{Op: opSession, Session: &config})
	if errors.Is(err, errHelperGone) {
		err = unavailable(config.Level, err)
	}
	if err != nil {
		h.stop()
		return nil, err
	}
	return &Session{pool: p, helper: h, ended: ended}, nil
}

// Ended reports whether the session has been closed, or has lost its helper and with it all its processes.
func (s *Session) Ended() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

// Run is like [HelperPool.Run], but processes that outlive the main one are left running: see [Result.WhenGone]. What
// they write to the command's output from then on is dropped. When ctx ends, only this command's processes are stopped.
func (s *Session) Run(ctx context.Context, v View, c Command) (result Result, err error) {
	if err := errors.Join(c.validate(), ctx.Err()); err != nil {
		return Result{}, err
	}
	l, err := s.take(&v)
	if err != nil {
		return Result{}, err
	}
	returned := false
	defer func() {
		l.broken = l.broken || !returned // After a panic its state is unknown.
		s.release(l)
	}()
	result, err = l.run(ctx, &v, s.pool.privateAt(v.Level), &c, s.pool.largePipes)
	returned = true
	if errors.Is(err, errHelperGone) {
		err = ErrSessionGone
	}
	return result, err
}

// take returns an idle lane. It prefers one that has the view and earlier commands' processes, since only commands in
// the same room can see which files and ports those have open.
func (s *Session) take(v *View) (*lane, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, ErrSessionGone
	}
	var best *lane
	idle := s.idleLanes()
	for _, l := range idle {
		if l.view != nil && l.view.equal(v) && (best == nil || best.tenants.empty() && !l.tenants.empty()) {
			best = l
		}
	}
	if best == nil && len(idle) >= maxIdleLanes {
		best = slices.MinFunc(idle, func(a, b *lane) int { return a.idleSince.Compare(b.idleSince) })
	}
	if best == nil {
		var err error
		if best, err = s.openLane(); err != nil {
			return nil, err
		}
		s.lanes = append(s.lanes, best)
	}
	best.busy = true
	return best, nil
}

func (s *Session) idleLanes() []*lane {
	return slices.DeleteFunc(slices.Clone(s.lanes), func(l *lane) bool { return l.busy })
}

func (s *Session) openLane() (*lane, error) {
	commands, theirCommands, err := channelPair()
	if err != nil {
		return nil, err
	}
	defer theirCommands.Close()
	questions, theirQuestions, err := channelPair()
	if err != nil {
		return nil, errors.Join(err, commands.file.Close())
	}
	defer theirQuestions.Close()
	h := &helper{session: s, isolated: s.helper.isolated, commands: commands, questions: questions}
	s.asking.Lock()
	defer s.asking.Unlock()
	if s.helper.commands.send(request{Op: opLane}, int(theirCommands.Fd()), int(theirQuestions.Fd())) != nil {
		h.stop()
		return nil, ErrSessionGone
	}
	go h.answerQuestions()
	return &lane{helper: h}, nil
}

// release closes a lane that is broken or not needed. One whose commands have left processes must answer for those.
func (s *Session) release(l *lane) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.busy, l.idleSince = false, time.Now()
	if l.broken || len(s.idleLanes()) > maxIdleLanes && l.tenants.empty() {
		l.stop()
		s.lanes = slices.DeleteFunc(s.lanes, func(other *lane) bool { return other == l })
	}
}

func (s *Session) privateSocket(family int) (int, error) {
	s.asking.Lock()
	defer s.asking.Unlock()
	fd, err := s.helper.privateSocket(family)
	if err != nil && !errors.Is(err, errNoSocket) {
		err = fmt.Errorf("%w: %w", errHelperGone, err)
	}
	return fd, err
}

// Loopback returns the session's loopback, for listeners that outlive a command. Calling done closes them.
func (s *Session) Loopback() (_ Loopback, done func()) {
	lo := (&helper{session: s, isolated: s.helper.isolated}).loopback()
	return lo, lo.close
}

// Processes counts the session's processes.
func (s *Session) Processes() int {
	s.asking.Lock()
	defer s.asking.Unlock()
	var answer reply
	if s.helper.commands.send(request{Op: opCount}) == nil {
		_, _ = s.helper.commands.receive(&answer) // A helper that has gone has none.
	}
	return answer.Processes
}

// Close ends all the session's processes, with SIGTERM and soon after SIGKILL, and waits for that.
// A command that is running returns [ErrLost].
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.closed = true
	stuck := time.AfterFunc(helperPatience, func() { _ = s.helper.process.Process.Signal(os.Kill) })
	defer stuck.Stop()
	s.helper.stop()
	for _, l := range s.lanes {
		l.stop()
	}
}
