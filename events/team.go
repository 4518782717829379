package events

import "time"

// An Access is a role on a team server: what the holder of a token may do.
type Access string

// The roles. A reviewer may do all that an agent may, and an admin all that a reviewer may.
const (
	Agent    Access = "agent"
	Reviewer Access = "reviewer"
	Admin    Access = "admin"
	Worker   Access = "worker"
)

// TokenCreated records a new token. The subject is its name, which is also its holder's as an actor.
type TokenCreated struct {
	Role     Access    `json:"role"`
	Projects []string  `json:"projects,omitempty"` // the only ones it is good for; none means all
	SHA256   string    `json:"sha256"`             // of the token, which has 260 random bits
	Expires  time.Time `json:"expires,omitzero"`
}

// TokenRevoked ends the token whose name is the subject.
type TokenRevoked struct{}

// SignedIn records that a browser was lent, for the console, the rights of the token whose name is the subject.
type SignedIn struct {
	SHA256  string    `json:"sha256"` // of the cookie's value, which has 130 random bits
	Expires time.Time `json:"expires"`
}

// SignedOut ends a sign-in before it expires.
type SignedOut struct {
	SHA256 string `json:"sha256"`
}

// Pushed makes a snapshot the one that runs for callers who have no files of their own.
// The subject is the project.
type Pushed struct {
	Snapshot string   `json:"snapshot"`
	Git      Git      `json:"git,omitzero"`
	Unsent   []string `json:"unsent,omitempty"`
}

// Led records that a node of a cluster has begun to lead. Any earlier leader's next write fails.
type Led struct {
	Node string `json:"node"`
}

// Type implements [Data].
func (*TokenCreated) Type() Type { return TypeTokenCreated }

// Type implements [Data].
func (*TokenRevoked) Type() Type { return TypeTokenRevoked }

// Type implements [Data].
func (*SignedIn) Type() Type { return TypeSignedIn }

// Type implements [Data].
func (*SignedOut) Type() Type { return TypeSignedOut }

// Type implements [Data].
func (*Pushed) Type() Type { return TypePushed }

// Type implements [Data].
func (*Led) Type() Type { return TypeLed }
