package broker

import "testing"

func TestElectionsAreHastened(t *testing.T) {
	if !electionsHastened {
		t.Fatalf("NATS's heartbeat and election times read %v, %v and %v: compare elections.go with its server/raft.go",
			heartbeatInterval, minElectionTimeout, maxElectionTimeout)
	}
}
