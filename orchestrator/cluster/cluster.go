// Package cluster makes three nodes one server: it founds their shared store, and elects the one
// that runs the orchestrator. NATS does the consensus and the replication. Nothing here is needed
// for safety: the log's fence keeps a stale leader from writing, whatever its lease says.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// Size is the number of nodes, and of copies of everything.
const Size = 3

// The keys of the cluster's bucket.
const (
	leaseKey   = "lease"
	signingKey = "signing-key" // set last of all, so it also says that the cluster is founded
	founderKey = "founder"
	nodePrefix = "node." // one for each node, saying whether it came with a log
)

const pollInterval = 250 * time.Millisecond

// A Member is one node of a cluster.
type Member struct {
	name   string
	life   string // differs each time the node starts
	store  store.Config
	bucket jetstream.KeyValue
}

// errMismatch marks what trying again would not cure.
var errMismatch = errors.New("the nodes cannot form a cluster")

// Join returns once the cluster is founded and this node has its signing key. The first time, that
// takes all three nodes. If one of them has a single server's log, the cluster continues it.
func Join(ctx context.Context, name string, config store.Config) (*Member, error) {
	m := &Member{name: name, life: events.NewID(), store: config}
	js, err := config.JetStream()
	if err != nil {
		return nil, err
	}
	for told := time.Now(); ; {
		err := m.join(ctx, js)
		if err == nil || errors.Is(err, errMismatch) {
			return m, err
		}
		if time.Since(told) > 10*time.Second {
			told = time.Now()
			slog.Warn("waiting for the other nodes", "cause", err)
		}
		if !pause(ctx, pollInterval) {
			return nil, ctx.Err()
		}
	}
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (m *Member) join(ctx context.Context, js jetstream.JetStream) (err error) {
	if m.bucket == nil {
		attempt, cancel := context.WithTimeout(ctx, time.Second) // Until there is a leader, nobody answers.
		defer cancel()
		bucket, err := js.KeyValue(attempt, "CLUSTER")
		if errors.Is(err, jetstream.ErrBucketNotFound) {
			bucket, err = js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "CLUSTER", Replicas: Size})
		}
		if err != nil {
			return err
		}
		m.bucket = bucket
	}
	_, statErr := os.Stat(m.store.Dir.Path(datadir.Store))
	hasLog := statErr == nil
	key, err := m.bucket.Get(ctx, signingKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return errors.Join(m.foundIfChosen(ctx, hasLog), errors.New("the cluster is not founded yet"))
	} else if err != nil {
		return err
	}
	if hasLog {
		founder, err := m.bucket.Get(ctx, founderKey)
		if err != nil {
			return err
		}
		if string(founder.Value()) != m.name {
			return fmt.Errorf("%w: %s has a log of its own, and the cluster has another. Give this node an empty data directory", errMismatch, m.store.Dir)
		}
		if err := os.Rename(m.store.Dir.Path(datadir.Store), m.store.Dir.Path(datadir.FormerStore)); err != nil {
			return err
		}
	}
	return renameio.WriteFile(m.store.Dir.Path(datadir.SigningKey), key.Value(), 0o600)
}

// foundIfChosen founds the cluster if this node is the one with a log, or else the first by name.
func (m *Member) foundIfChosen(ctx context.Context, hasLog bool) error {
	if _, err := m.bucket.PutString(ctx, nodePrefix+m.name, fmt.Sprint(hasLog)); err != nil {
		return err
	}
	keys, err := m.bucket.Keys(ctx)
	if err != nil {
		return err
	}
	var all, withLog []string
	for _, key := range keys {
		if name, isNode := strings.CutPrefix(key, nodePrefix); isNode {
			entry, err := m.bucket.Get(ctx, key)
			if err != nil {
				return err
			}
			if all = append(all, name); string(entry.Value()) == "true" {
				withLog = append(withLog, name)
			}
		}
	}
	switch slices.Sort(all); {
	case len(withLog) > 1 && hasLog:
		return fmt.Errorf("%w: the nodes %v each have a log, and a cluster continues only one. Give the others empty data directories", errMismatch, withLog)
	case len(all) < Size || len(withLog) > 1 || append(withLog, all...)[0] != m.name:
		return nil
	}
	// Creating the key settles it, should two nodes see the list differently.
	if _, err := m.bucket.Create(ctx, founderKey, []byte(m.name)); err != nil {
		if founder, getErr := m.bucket.Get(ctx, founderKey); getErr != nil || string(founder.Value()) != m.name {
			return err
		}
	}
	key, err := m.found(ctx, hasLog)
	if err == nil {
		_, err = m.bucket.PutString(ctx, signingKey, key)
	}
	return err
}
