package broker

import (
	"crypto/rand"
	"crypto/subtle"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/runclerk/runclerk/events/wire"
)

// An authenticator places each connection in an account and limits it to its own subjects.
type authenticator struct {
	principal func(token string) (string, bool)
	// The orchestrator's tokens never leave this process.
	storeToken, apiToken string
	store, api           *server.Account
}

func newAuthenticator(principal func(string) (string, bool)) *authenticator {
	return &authenticator{principal: principal, storeToken: rand.Text(), apiToken: rand.Text()}
}

// SameToken compares two tokens in constant time.
func SameToken(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// Check implements [server.Authentication].
func (a *authenticator) Check(c server.ClientAuthentication) bool {
	token := c.GetOpts().Token
	switch {
	case SameToken(token, a.storeToken):
		c.RegisterUser(&server.User{Account: a.store})
	case SameToken(token, a.apiToken):
		c.RegisterUser(&server.User{Account: a.api})
	case a.principal == nil:
		return false
	default:
		principal, ok := a.principal(token)
		if !ok {
			return false
		}
		c.RegisterUser(&server.User{Username: principal, Account: a.api, Permissions: &server.Permissions{
			Publish:   &server.SubjectPermission{Allow: []string{wire.API(principal) + ".*"}},
			Subscribe: &server.SubjectPermission{Allow: []string{wire.Inbox(principal) + ".>", wire.WorkerPrefix(wire.Instance(principal, ">"))}},
			Response:  &server.ResponsePermission{MaxMsgs: 1, Expires: time.Hour},
		}})
	}
	return true
}
