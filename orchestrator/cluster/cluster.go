// Package cluster makes three nodes one server: it founds their shared store, and elects the one
// that runs the orchestrator. NATS does the consensus and the replication. Nothing here is needed
// for safety: the log's fence keeps a stale leader from writing, whatever its lease says.
package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// Size is the number of nodes, and of copies of everything.
const Size = 3

// The cluster's bucket and its keys. Any replica answers a read, perhaps with an old value, so
// whatever matters is decided by a write that names the revision it replaces.
const (
	bucketName = "CLUSTER"
	leaseKey   = "lease"
	signingKey = "signing-key" // filled last of all, so it also says that the cluster is founded
	founderKey = "founder"
	nodePrefix = "node." // one for each node, saying whether it joined with a log
)

// copiedMark is a file that says that the cluster has all of a single server's store.
const copiedMark = datadir.Store + "/copied"

const pollInterval = 100 * time.Millisecond

// A Member is one node of a cluster.
type Member struct {
	name   string
	life   string // a new id each time the node starts
	broker *broker.Broker
	store  store.Config
	conn   *nats.Conn
	bucket jetstream.KeyValue
	peers  peers
	// caughtUp is set once this node has all that the others had.
	caughtUp atomic.Bool
}

var (
	// errMismatch marks an error that trying again would not fix.
	errMismatch  = errors.New("the nodes cannot form a cluster")
	errUnfounded = errors.New("the cluster is not founded yet, which takes all three nodes")
)

// Join returns once the cluster is founded and this node has its signing key. The first time, that
// takes all three nodes. If one of them has a single server's log, the cluster continues it.
func Join(ctx context.Context, name string, b *broker.Broker, config store.Config) (*Member, error) {
	js, err := config.JetStream()
	if err != nil {
		return nil, err
	}
	m := &Member{name: name, life: events.NewID(), broker: b, store: config, conn: js.Conn()}
	m.peers.conditions = map[string]condition{}
	if err := m.answerPeers(ctx); err != nil {
		return nil, err
	}
	for waiting := newWaiting("waiting for the other nodes"); ctx.Err() == nil; {
		err := m.join(ctx, js)
		if err == nil || errors.Is(err, errMismatch) {
			return m, err
		}
		waiting.pause(ctx, err)
	}
	return nil, ctx.Err()
}

func (m *Member) join(ctx context.Context, js jetstream.JetStream) (err error) {
	if m.bucket == nil {
		if m.bucket, err = openBucket(ctx, js); err != nil {
			return fmt.Errorf("too few of them answer, so check --peers and RUNCLERK_CLUSTER_SECRET: %w", err)
		}
	}
	key, err := m.bucket.Get(ctx, signingKey)
	switch {
	case errors.Is(err, jetstream.ErrKeyNotFound):
		return m.foundIfChosen(ctx, 0)
	case err != nil:
		return err
	case len(key.Value()) == 0:
		return m.foundIfChosen(ctx, key.Revision())
	}
	if err := m.checkOwnLog(key.Value()); err != nil {
		return err
	}
	if err := m.addNewStreams(ctx); err != nil {
		return err
	}
	return renameio.WriteFile(m.store.Dir.Path(datadir.SigningKey), key.Value(), 0o600)
}

// addNewStreams creates the streams that the version which founded the cluster did not have. No node
// counts as caught up, and so none leads, until it has a copy of each.
func (m *Member) addNewStreams(ctx context.Context) error {
	for _, name := range store.StreamNames() {
		if _, err := m.broker.Copy(name); err != nil {
			s, err := store.OpenStreams(ctx, m.store)
			if err != nil {
				return err
			}
			return s.Close()
		}
	}
	return nil
}

func openBucket(ctx context.Context, js jetstream.JetStream) (jetstream.KeyValue, error) {
	attempt, cancel := context.WithTimeout(ctx, time.Second) // Until there is a leader, nobody answers.
	defer cancel()
	bucket, err := js.KeyValue(attempt, bucketName)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucketName, Replicas: Size})
	}
	return bucket, err
}

func (m *Member) has(name datadir.Name) bool {
	_, err := os.Stat(m.store.Dir.Path(name))
	return err == nil
}

// checkOwnLog refuses a data directory that knows of another log than the cluster's, and sets aside
// the single server's store that the cluster was founded from.
func (m *Member) checkOwnLog(clusterKey []byte) error {
	if m.has(copiedMark) {
		return os.Rename(m.store.Dir.Path(datadir.Store), m.store.Dir.Path(datadir.FormerStore))
	}
	own, _ := os.ReadFile(m.store.Dir.Path(datadir.SigningKey)) // If it is gone, the cluster has it.
	if m.has(datadir.Store) || m.has(datadir.Checkpoint) && len(own) > 0 && !bytes.Equal(own, clusterKey) {
		return fmt.Errorf("%w: %s has a log of its own, and the cluster has another. Give this node an empty data directory", errMismatch, m.store.Dir)
	}
	return nil
}

// waiting logs, now and then, why a node is making no progress.
type waiting struct {
	message string
	told    time.Time
}

func newWaiting(message string) *waiting { return &waiting{message, time.Now()} }

func (w *waiting) pause(ctx context.Context, cause error) {
	if time.Since(w.told) > 10*time.Second && ctx.Err() == nil {
		w.told = time.Now()
		slog.Warn(w.message, "cause", cause)
	}
	pause(ctx, pollInterval)
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
