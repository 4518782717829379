package mcpfront

import (
	"cmp"
	"crypto/rand"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/holder"
)

// An ownSession is the session that a server over stdio is, unless its client names one.
type ownSession struct {
	name   string
	holder wire.Holder
}

// newOwnSession gives it a random name, so that a few characters tell it from one that began in the same second.
func newOwnSession() ownSession {
	const length = 12
	return ownSession{strings.ToLower(rand.Text()[:length]), holder.Of(os.Getpid())}
}

// session returns the session of a call. Over HTTP there is none, since the protocol has dropped its own.
func (c *call) session() string {
	switch {
	case c.overHTTP():
		return ""
	case c.Session == nil:
		return c.own.name
	}
	return cmp.Or(c.Session(c.conversation()), c.own.name)
}

// conversation returns the id that the client has sent with the call, as Codex does, or "".
func (c *call) conversation() string {
	request, isTool := c.request.(*mcp.CallToolRequest)
	if !isTool {
		return ""
	}
	turn, _ := request.Params.Meta["x-codex-turn-metadata"].(map[string]any)
	id, _ := turn["session_id"].(string)
	return id
}

// submission returns what all work that a call starts carries.
func (c *call) submission(source wire.Source, key string, look wire.Look) wire.Submission {
	s := wire.Submission{Key: key, Client: c.clientName(), Session: c.session(), Source: source, Look: look}
	if !c.client.Team() {
		s.Holder = c.own.holder
	}
	return s
}
