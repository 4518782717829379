package node

import (
	"context"
	"log/slog"
	"time"

	"github.com/runclerk/runclerk/events/wire"
)

const (
	// probeInterval is how often a disk that has failed is tried again.
	probeInterval = 500 * time.Millisecond
	// reopenPatience is how long a single server tries to open its store again, while nobody answers.
	reopenPatience = 20 * time.Second
)

// recoverStore waits for a write to fail, and then restarts JetStream once the disk works again. It reports false if
// ctx ends first.
func (n *node) recoverStore(ctx context.Context) bool {
	working := n.broker.Working()
	if !reached(ctx, working.Done()) {
		return false
	}
	slog.Error("a write has failed, so the store takes none until the disk does", "cause", context.Cause(working))
	for said := ""; ; {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(probeInterval):
		}
		if n.storeConfig().Probe() != nil {
			continue
		}
		err := n.broker.Restart()
		if err == nil {
			slog.Warn("the disk takes writes again")
			return true
		}
		if err.Error() != said {
			said = err.Error()
			slog.Error("restarting JetStream", "error", err)
		}
	}
}

// keepRecovering recovers from every failed write. A node of a cluster needs that even when it does not lead, since it
// writes replicas.
func (n *node) keepRecovering(ctx context.Context) {
	for recovered := true; recovered; {
		recovered = n.recoverStore(ctx)
	}
}

// leadAlone runs a single server's terms. After a failed write the orchestrator goes on answering, to report the
// problem and to keep the leases. Once the disk works again, the next orchestrator starts from the log.
func (n *node) leadAlone(ctx context.Context, announce func()) error {
	var ended time.Time // of the last term that served
	for {
		served, err := n.termUntilRecovered(ctx, announce)
		switch {
		case ctx.Err() != nil:
			return err
		case served && err != nil && !wire.Is(err, wire.StoreDamaged): // The next term reports damage.
			return err
		case served:
			ended = time.Now()
		case time.Since(ended) > reopenPatience:
			return err
		default:
			slog.Error("opening the store again", "error", err)
			n.broker.Fail(err)
			patient, cancel := context.WithDeadline(ctx, ended.Add(reopenPatience))
			recovered := n.recoverStore(patient)
			cancel()
			if !recovered {
				return err
			}
		}
	}
}

func (n *node) termUntilRecovered(ctx context.Context, announce func()) (served bool, err error) {
	term, end := context.WithCancel(ctx)
	ready, watched := make(chan struct{}), make(chan bool)
	go func() {
		serving := reached(term, ready)
		if serving {
			announce()
			n.recoverStore(term)
		}
		end()
		watched <- serving
	}()
	err = n.term(term, nil, func() { close(ready) })
	end()
	return <-watched, err
}
