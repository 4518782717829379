package wire

import (
	"fmt"
	"strings"

	"github.com/runclerk/runclerk/events/display"
)

// Subject returns the subject for an operation. The orchestrator's subjects include the protocol, as in
// api.alice.trust@2, so that neither end can act on a message that it would misread. Protocol 1 had bare names, which
// remain for the few operations whose messages are the same in every protocol.
func Subject(prefix, op string) string {
	if !strings.HasPrefix(prefix, apiRoot) || inEveryProtocol(op) {
		return prefix + "." + op
	}
	return fmt.Sprintf("%s.%s@%d", prefix, op, Protocol)
}

// inEveryProtocol reports whether op is needed to tell versions apart, to replace a daemon, or to upgrade a cluster one
// node at a time.
func inEveryProtocol(op string) bool {
	switch op {
	case string(OpHello), string(OpClaim), string(OpStop), string(OpReady), string(OpIdentify):
		return true
	}
	return false
}

// A Greeting states the protocol of whoever says hello. A caller of protocol 1 states none.
type Greeting struct {
	Protocol int `json:"protocol"`
}

// Greet returns this build's greeting.
func Greet() Greeting { return Greeting{Protocol} }

// OldClient returns the error for a request of protocol 1.
func OldClient(server Build) error {
	return Errorf(Conflict, "this runclerk (protocol 1) is too old for the one that serves it, which is %s, so nothing was done: upgrade it. "+
		"If that is done, this process still runs the old version: start it again. For `runclerk mcp`, the user restarts the agent's client, or reconnects its MCP server",
		server.describe())
}

// CheckWorker returns an error if a worker and its server speak different protocols. The error ends
// a remote worker. The one inside a cluster's node only waits, since the cluster needs that node.
func CheckWorker(principal, name string, worker, server Build) error {
	if worker.Protocol == server.Protocol {
		return nil
	}
	code, next := Forbidden, "install the server's version of runclerk on the worker, and start it again"
	switch {
	case principal == Local:
		code, next = Conflict, "upgrade every node of the cluster to one version"
	case worker.Protocol > server.Protocol:
		next = "upgrade the server first, or run its version of runclerk on the worker"
	}
	return Errorf(code, "the worker %s is %s, and the server is %s, so they cannot work together: %s", display.Clip(name, 200), worker.describe(), server.describe(), next)
}

func (b Build) describe() string {
	if b.Protocol == 0 {
		return "an early runclerk that states no version (protocol 1)"
	}
	return fmt.Sprintf("runclerk %s (protocol %d)", display.Clip(b.Version, 100), b.Protocol)
}
