package broker

import (
	"time"
	_ "unsafe" // for go:linkname
)

// NATS elects a leader after 4 to 9 s of silence, and a split vote takes as long again. A failover
// waits for the slowest of six elections, and a worker kills its tasks after 12.5 s. NATS has no
// option for these times, so they are set through the variables that its own tests use.
var (
	//go:linkname heartbeatInterval github.com/nats-io/nats-server/v2/server.hbInterval
	heartbeatInterval time.Duration
	//go:linkname minElectionTimeout github.com/nats-io/nats-server/v2/server.minElectionTimeout
	minElectionTimeout time.Duration
	//go:linkname maxElectionTimeout github.com/nats-io/nats-server/v2/server.maxElectionTimeout
	maxElectionTimeout time.Duration
)

// electionsHastened is false if a release of NATS has renamed or retuned those variables. They are
// then left alone, and a test fails.
var electionsHastened = hastenElections()

func hastenElections() bool {
	if heartbeatInterval != time.Second || minElectionTimeout != 4*time.Second || maxElectionTimeout != 9*time.Second {
		return false
	}
	heartbeatInterval, minElectionTimeout, maxElectionTimeout = 500*time.Millisecond, 2*time.Second, 4*time.Second
	return true
}
