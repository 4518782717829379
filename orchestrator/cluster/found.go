package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// foundIfChosen founds the cluster if this node is the one with a log, or else the first by name.
// revision is that of the signing key, which was read as absent or empty. It always returns an
// error, so that the caller looks again.
func (m *Member) foundIfChosen(ctx context.Context, revision uint64) error {
	hasLog := m.has(datadir.Store)
	if _, err := m.bucket.PutString(ctx, nodePrefix+m.name, strconv.FormatBool(hasLog)); err != nil {
		return err
	}
	all, withLog, err := m.nodes(ctx)
	switch {
	case err != nil:
		return err
	case len(withLog) > 1 && hasLog:
		return fmt.Errorf("%w: the nodes %v each have a log, and a cluster continues only one. Give the others empty data directories", errMismatch, withLog)
	case len(all) < Size || len(withLog) > 1 || append(withLog, all...)[0] != m.name:
		return errUnfounded
	}
	// Creating the key settles it, should two nodes see the list differently.
	if _, err := m.bucket.Create(ctx, founderKey, []byte(m.name)); err != nil {
		if founder, getErr := m.bucket.Get(ctx, founderKey); getErr != nil || string(founder.Value()) != m.name {
			return err
		}
	}
	// Founding deletes streams, so make sure first. This write fails if the key exists and a lagging replica hid it.
	if revision, err = m.bucket.Update(ctx, signingKey, nil, revision); err != nil {
		return err
	}
	key, err := m.found(ctx, hasLog)
	if err == nil {
		_, err = m.bucket.Update(ctx, signingKey, []byte(key), revision)
	}
	return cmp.Or(err, errUnfounded)
}

// nodes returns the names of those that have come to found the cluster, in order.
func (m *Member) nodes(ctx context.Context) (all, withLog []string, err error) {
	js, err := jetstream.New(m.conn, jetstream.WithDefaultTimeout(time.Second))
	if err != nil {
		return nil, nil, err
	}
	bucket, err := js.Stream(ctx, "KV_"+bucketName)
	if err != nil {
		return nil, nil, err
	}
	// The bucket's own listing makes a consumer, which is one more thing to elect a leader for.
	const subjects = "$KV." + bucketName + "." + nodePrefix
	info, err := bucket.Info(ctx, jetstream.WithSubjectFilter(subjects+"*"))
	if err != nil {
		return nil, nil, err
	}
	for _, subject := range slices.Sorted(maps.Keys(info.State.Subjects)) {
		name := strings.TrimPrefix(subject, subjects)
		entry, err := m.bucket.Get(ctx, nodePrefix+name)
		if err != nil {
			return nil, nil, err
		}
		all = append(all, name)
		if string(entry.Value()) == "true" {
			withLog = append(withLog, name)
		}
	}
	return all, withLog, nil
}

// found fills the replicated streams, and returns the log's signing key. Nobody uses them until
// that is shared, so whatever an earlier attempt left is simply deleted.
func (m *Member) found(ctx context.Context, hasLog bool) (string, error) {
	if !hasLog && m.has(datadir.Checkpoint) {
		return "", fmt.Errorf("%w: %s has signed a log that none of the nodes holds. Give each an empty data directory, and `runclerk restore` a backup into one", errMismatch, m.store.Dir)
	}
	if err := store.DeleteStreams(ctx, m.store); err != nil {
		return "", err
	}
	if hasLog {
		if err := m.copySingle(ctx); err != nil {
			return "", err
		}
	} else if err := os.RemoveAll(m.store.Dir.Path(datadir.Witness)); err != nil {
		return "", err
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

// copySingle copies a single server's store into the cluster. It reads through a separate broker, since a clustered one
// would delete streams that it does not know.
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
	if err := from.CopyTo(ctx, to); err != nil {
		return err
	}
	return renameio.WriteFile(m.store.Dir.Path(copiedMark), nil, 0o600)
}
