package wire

import (
	"fmt"

	"github.com/runclerk/runclerk/events/display"
)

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
