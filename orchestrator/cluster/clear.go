package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/store"
)

const opClear wire.Op[store.Clearing, wire.None] = "clear"

// Clear has each node take what was erased off its own disk. Its error names those that have not.
func (m *Member) Clear(ctx context.Context, clearing store.Clearing) error {
	names, err := m.names(ctx)
	if err != nil {
		return fmt.Errorf("listing the cluster's nodes: %w", err)
	}
	failures := make([]error, len(names))
	var asking sync.WaitGroup
	for i, node := range names {
		asking.Go(func() {
			if _, err := callPeer(ctx, m, node, opClear, clearing); err != nil {
				failures[i] = fmt.Errorf("node %s: %w", node, err)
			}
		})
	}
	asking.Wait()
	return errors.Join(failures...)
}

func (m *Member) clearOwnCopy(ctx context.Context, clearing store.Clearing) (wire.None, error) {
	if !m.caughtUp.Load() {
		return wire.None{}, errors.New("it is catching up with the others")
	}
	return wire.None{}, m.store.Clear(ctx, clearing)
}
