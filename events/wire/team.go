package wire

import (
	"net/netip"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/lazy"
)

// The operations on tokens.
const (
	OpCreateToken Op[NewToken, Identity] = "create-token"
	OpRevokeToken Op[string, None]       = "revoke-token"
	OpTokens      Op[None, []Identity]   = "tokens"
	// OpReady is how a node learns whether commands would be accepted.
	OpReady Op[None, Health] = "ready"
	// OpIdentify is how a node learns whose a token is, from the token's SHA-256.
	OpIdentify Op[string, Identity] = "identify"
)

// The operations on the console's sign-ins, which nodes ask for. Each names a sign-in by its secret's SHA-256.
const (
	OpSignIn         Op[SignIn, None]     = "sign-in"
	OpSignOut        Op[string, None]     = "sign-out"
	OpIdentifySignIn Op[string, Identity] = "identify-sign-in"
)

// SignInTime is how long a sign-in lasts.
const SignInTime = 12 * time.Hour

// SignIn lends a token's rights to whoever has a new secret. Both are given by their SHA-256.
type SignIn struct {
	Token  string `json:"token"`
	Secret string `json:"secret"`
}

// Node is the principal of runclerk's own processes. No token has its name.
const Node = events.System

// RevokedSubject is where the orchestrator tells every node that some token or sign-in has been ended.
const RevokedSubject = "revoked"

// An Identity is a token, without its secret.
type Identity struct {
	Name     string        `json:"name"`
	Role     events.Access `json:"role"`
	Projects []string      `json:"projects,omitempty"`
	Expires  time.Time     `json:"expires,omitzero"`
}

// NewToken registers a token that the sender has made. The secret itself is never sent.
type NewToken struct {
	Identity
	SHA256 string `json:"sha256"`
}

var projectName = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

// CheckProjectName returns an error if a team server cannot know a project by this name.
func CheckProjectName(name string) error {
	if projectName().MatchString(name) {
		return nil
	}
	return Errorf(NoProject, "%.120q is not the name of a project on a team server, which is letters, digits, dots, - and _, and never a path", name)
}

// A Ceiling is what a worker's operator lets projects be granted on that machine.
type Ceiling struct {
	Paths      bool `json:"paths,omitempty"` // read and write
	Ports      bool `json:"ports,omitempty"` // listen, and the machine's own and link-local addresses
	Sockets    bool `json:"sockets,omitempty"`
	Unconfined bool `json:"unconfined,omitempty"`
}

// Exceeded returns the worker's --allow value that the grants would need, or "".
func (c Ceiling) Exceeded(g events.Grants) string {
	ports := len(g.Listen) > 0
	for _, entry := range g.Network {
		d, _ := ParseDestination(entry) // A malformed entry reaches nothing.
		addr, err := netip.ParseAddr(d.Host)
		ports = ports || d.Loopback() || err == nil && !addr.IsGlobalUnicast()
	}
	switch {
	case g.Unconfined && !c.Unconfined:
		return "unconfined"
	case len(g.Sockets) > 0 && !c.Sockets:
		return "sockets"
	case len(g.Read)+len(g.Write) > 0 && !c.Paths:
		return "paths"
	case ports && !c.Ports:
		return "ports"
	}
	return ""
}

// Allow raises the ceiling by one --allow value.
func (c *Ceiling) Allow(value string) error {
	field := map[string]*bool{"paths": &c.Paths, "ports": &c.Ports, "sockets": &c.Sockets, "unconfined": &c.Unconfined}[value]
	if field == nil {
		return Errorf(InvalidRequest, "--allow takes paths, ports, sockets or unconfined, and not %q", value)
	}
	*field = true
	return nil
}
