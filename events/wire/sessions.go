package wire

import (
	"time"
	"unicode"
	"unicode/utf8"
)

// What a front end asks about sessions.
const (
	OpSessions   Op[ListSessions, []Session] = "sessions"
	OpEndSession Op[EndSession, []Session]   = "end-session" // replies with those that it ended, as they were
)

// What the orchestrator asks a worker about them.
const (
	OpLiveSessions   Op[None, []LiveSession] = "live-sessions"
	OpEndLiveSession Op[EndSession, None]    = "end-live-session"
)

// MaxSessionBytes bounds the name of a session.
const MaxSessionBytes = 128

// CheckSession returns an error unless a name is fit for a session, or empty.
func CheckSession(name string) error {
	const next = "set RUNCLERK_SESSION to another, or unset it"
	if len(name) > MaxSessionBytes {
		return Errorf(InvalidRequest, "the session's name is %d bytes, and the limit is %d: %s", len(name), MaxSessionBytes, next)
	}
	for _, r := range name {
		if r == utf8.RuneError || !unicode.IsPrint(r) {
			return Errorf(InvalidRequest, "the session's name %q is not printable text: %s", name, next)
		}
	}
	return nil
}

// A Session sums up what one actor has run under one name in one worktree.
type Session struct {
	ID      string    `json:"id"`
	Client  string    `json:"client"` // the first to use it
	Actor   string    `json:"actor"`
	Project string    `json:"project"`
	Dir     string    `json:"dir"`
	Remote  bool      `json:"remote,omitempty"` // it ran on a team's workers
	First   time.Time `json:"first_at"`
	Last    time.Time `json:"last_at"`
	// Commands counts its executions of every kind, and Failures those that ended other than by success or a cancel.
	Commands int `json:"commands"`
	Failures int `json:"failures"`
	// Single marks an execution that named no session, and so is one of its own, with its own id.
	Single bool `json:"single,omitempty"`
	// Live is set while it has a sandbox on a worker, or an execution that is not over.
	Live    bool   `json:"live"`
	TempDir string `json:"temp_dir,omitempty"` // of its sandbox
}

// ListSessions asks for the sessions that were active last, and for every named one that is live.
type ListSessions struct {
	Limit int `json:"limit"` // at most MaxPage
}

// EndSession asks to end the sessions of one id, with all that runs in them.
type EndSession struct {
	ID string `json:"id"` // whole, or a unique prefix
}
