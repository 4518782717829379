package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// found fills the replicated streams, and returns the log's signing key. Nobody uses them until
// that is shared, so whatever an earlier attempt left is simply deleted.
func (m *Member) found(ctx context.Context, hasLog bool) (string, error) {
	if err := store.DeleteStreams(ctx, m.store); err != nil {
		return "", err
	}
	if hasLog {
		if err := m.copySingle(ctx); err != nil {
			return "", err
		}
	} else {
		for _, name := range []datadir.Name{datadir.Witness, datadir.Checkpoint} {
			if err := os.RemoveAll(m.store.Dir.Path(name)); err != nil {
				return "", err
			}
		}
	}
	s, err := store.Open(ctx, m.store)
	if err != nil {
		return "", err
	}
	key, err := s.SigningKey()
	if s.Fault != nil {
		err = fmt.Errorf("%w: %w", errMismatch, s.Fault)
	}
	return key, errors.Join(err, s.Close())
}

// copySingle reads a single server's store through a broker of its own. A clustered one would
// delete those streams, as none of its own.
func (m *Member) copySingle(ctx context.Context) error {
	slog.Info("copying this node's log into the cluster")
	single, err := broker.Start(broker.Config{StoreDir: m.store.Dir.Path(datadir.Store)})
	if err != nil {
		return err
	}
	defer single.Close()
	from, err := store.OpenStreams(ctx, store.Config{Dir: m.store.Dir, Connect: single.ConnectStore, Replicas: 1})
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := store.OpenStreams(ctx, m.store)
	if err != nil {
		return err
	}
	defer to.Close()
	return from.CopyTo(ctx, to)
}
