//go:build !linux

package sandbox

import "context"

// A Session runs each command as the pool does: on this system nothing outlives its command.
type Session struct{ pool *HelperPool }

// OpenSession returns a session.
func (p *HelperPool) OpenSession(SessionConfig) (*Session, error) { return &Session{p}, nil }

// Run is [HelperPool.Run].
func (s *Session) Run(ctx context.Context, v View, c Command) (Result, error) {
	return s.pool.Run(ctx, v, c)
}

// Loopback returns the host's loopback. Calling done closes its listeners.
func (*Session) Loopback() (_ Loopback, done func()) {
	lo := &loopback{open: hostSocket}
	return lo, lo.close
}

// Processes returns zero, since no helper counts them.
func (*Session) Processes() int { return 0 }

// Ended returns false, since there is no helper to lose.
func (*Session) Ended() bool { return false }

// Close does nothing.
func (*Session) Close() {}
