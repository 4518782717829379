package machine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/reach"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/egress"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// A sessionKey names a session. It needs no actor: only the machine's own user can name one of its folders.
type sessionKey struct{ name, root string }

// A session is one conversation's commands in one worktree, with the sandbox and the temp folder that they share.
// Its fields are under the lock of [sessions].
type session struct {
	sessionKey
	project string
	tempDir string
	started time.Time

	box      *sessionBox // nil between two
	running  map[*execution]context.CancelCauseFunc
	lastUsed time.Time
	idle     *time.Timer
	holders  map[wire.Holder]bool
	watching context.Context // of the holders
	unwatch  func()
}

// A sessionBox is a session's sandbox. It is replaced when the grants of [exec] shrink.
type sessionBox struct {
	*sandbox.Session
	level    events.Level
	grants   events.Grants // of [exec]; nothing in it has more
	forwards *egress.Forwards
}

// mayGoOn reports whether a sandbox with the former grants of [exec] may stay under those that it has now, if any.
// A sandbox's limits are fixed when it starts.
func mayGoOn(former events.Grants, now *events.Grants) bool {
	return now != nil && reach.Within(former, *now) && reach.NamesPaths(former, *now) &&
		sandboxLimits(former.Limits) == sandboxLimits(now.Limits)
}

// keepUnmarked returns a sandbox's new grants. An edit that marks a path as beneath another does not
// narrow the processes that had it before, so the sandbox as a whole keeps it with no mark.
func keepUnmarked(former, now events.Grants) events.Grants {
	now.Beneath = maps.Clone(now.Beneath)
	maps.DeleteFunc(now.Beneath, func(path, _ string) bool {
		return former.Beneath[path] == "" && (slices.Contains(former.Read, path) || slices.Contains(former.Write, path))
	})
	return now
}

// sandboxLimits returns the limits that the sandbox enforces.
func sandboxLimits(limits events.Limits) events.Limits {
	limits.TimeoutMS, limits.OutputBytes = 0, 0
	return limits
}

// A sessionEnd is the cause with which a session's running commands are cancelled.
type sessionEnd string

func (e sessionEnd) Error() string { return string(e) }

const (
	endedByUser   sessionEnd = "its session was ended"
	endedByHolder sessionEnd = "its session ended, since the client had exited"
	endedByIdling sessionEnd = "its session ended, since it was idle"
	endedByTrust  sessionEnd = "it was stopped with the rest of its session, since the grants or limits of [exec] changed"
)

// A membership is an execution's place in a session. The zero membership is none.
type membership struct {
	session *session
	box     *sessionBox
	tempDir string
}

// enterSession puts the execution into its session's sandbox, if the orchestrator has let it.
// The context that it returns also ends with that sandbox.
func (x *execution) enterSession(ctx context.Context) (context.Context, error) {
	if x.inputs.Shared == nil || x.request.Remote() || x.clean {
		return ctx, nil
	}
	shared, cancel := context.WithCancelCause(ctx)
	var err error
	x.member, err = x.machine.sessions.join(x, cancel)
	if err != nil {
		cancel(nil)
		return ctx, err
	}
	x.end.TempDir = x.member.tempDir
	return shared, nil
}

// showTemp makes the session's temp folder that of a process.
func (m membership) showTemp(st *stage) {
	if m.session != nil {
		st.mount(sandbox.Mount{Path: m.tempDir, Writable: true})
		st.env["TMPDIR"] = m.tempDir
	}
}

// A sandboxer runs commands, each alone or in one session.
type sandboxer interface {
	Run(context.Context, sandbox.View, sandbox.Command) (sandbox.Result, error)
}

func (x *execution) sandboxer() sandboxer {
	if x.member.session != nil {
		return x.member.box
	}
	return x.machine.Config.Helpers
}

// forwards returns the ports that the execution shares with others, or nil if it must have its own.
// Every shell command has the grants of [exec], so no two of those may contend for a port.
func (x *execution) forwards() *egress.Forwards {
	switch {
	case x.member.session != nil:
		return x.member.box.forwards
	case x.kind.isShell && !x.request.Remote():
		return &egress.Forwards{Host: &x.machine.sessions.listeners}
	}
	return nil
}

// openBox starts a sandbox for a session.
func (all *sessions) openBox(s *session, level events.Level, grants events.Grants) (*sessionBox, error) {
	if err := all.config.Written.Add(files.SessionTemps(all.config.DataDir)); err != nil {
		return nil, err
	}
	shared, err := all.config.Helpers.OpenSession(sandbox.SessionConfig{Level: level, Limits: sandboxLimits(grants.Limits), TempDir: s.tempDir})
	if err != nil {
		return nil, err
	}
	forwards := &egress.Forwards{Host: &all.listeners, Loopback: shared.Loopback}
	return &sessionBox{Session: shared, level: level, grants: grants, forwards: forwards}, nil
}
