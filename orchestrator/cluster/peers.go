package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// What the nodes ask each other. They do so in JetStream's account, which nobody else can reach.
const (
	opCondition wire.Op[wire.None, condition] = "condition"
	opReadCopy  wire.Op[extents, reading]     = "read-copy"
	opVerdict   wire.Op[verdict, wire.Copy]   = "verdict"
)

const peerInterval = 500 * time.Millisecond

// peerTimeout is how long a node has to report its condition.
const peerTimeout = 2 * time.Second

// A condition says whether a node is fit to lead.
type condition struct {
	// Unfit says why it should not lead. It is empty if it can.
	Unfit string `json:"unfit,omitempty"`
}

// peers is what this node last heard from the others.
type peers struct {
	mu         sync.Mutex
	conditions map[string]condition // by name
}

func nodeSubject(name string) string { return "node." + name }

func (m *Member) peer(name string) rpc.Peer {
	return rpc.Peer{Conn: m.conn, Prefix: nodeSubject(name)}
}

// answerPeers answers the other nodes until the connection closes.
func (m *Member) answerPeers(ctx context.Context) error {
	_, err := m.conn.Subscribe(nodeSubject(m.name)+".*", func(msg *nats.Msg) {
		switch _, op := wire.Split(msg.Subject); op {
		case string(opCondition):
			go rpc.Answer(msg, opCondition, func(wire.None) (condition, error) { return m.condition(), nil })
		case string(opReadCopy):
			go rpc.Answer(msg, opReadCopy, func(upTo extents) (reading, error) { return m.readCopy(ctx, upTo) })
		case string(opClear):
			go rpc.Answer(msg, opClear, func(clearing store.Clearing) (wire.None, error) { return m.clearOwnCopy(ctx, clearing) })
		case string(opVerdict):
			go rpc.Answer(msg, opVerdict, m.takeVerdict)
		}
	})
	return err
}

// trouble returns what is wrong with this node's own disk or copy, or nil.
func (m *Member) trouble() error {
	if cause := context.Cause(m.broker.Working()); cause != nil {
		return store.WriteFailure(m.store.Dir, cause)
	}
	if err := store.Room(m.store.Dir, store.Command); err != nil {
		return err
	}
	return m.store.Marked()
}

func (m *Member) condition() condition {
	if err := m.trouble(); err != nil {
		return condition{Unfit: err.Error()}
	}
	if !m.caughtUp.Load() {
		return condition{Unfit: "it is catching up with the others"}
	}
	return condition{}
}

// Yielding returns why this node leaves the lead to another, or nil. A node in trouble still leads
// if no other is fit to, since only a leader can say what is wrong.
func (m *Member) Yielding() error {
	m.peers.mu.Lock()
	conditions := slices.Collect(maps.Values(m.peers.conditions))
	m.peers.mu.Unlock()
	if !slices.Contains(conditions, condition{}) {
		return nil
	}
	return m.trouble()
}

// watchPeers polls the other nodes' conditions, until ctx ends.
func (m *Member) watchPeers(ctx context.Context) {
	names, err := m.names(ctx)
	for err != nil && pause(ctx, peerInterval) {
		names, err = m.names(ctx)
	}
	var watching sync.WaitGroup
	for _, name := range names {
		if name != m.name {
			watching.Go(func() {
				for m.askCondition(ctx, name); pause(ctx, peerInterval); {
					m.askCondition(ctx, name)
				}
			})
		}
	}
	watching.Wait()
}

func (m *Member) askCondition(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	c, err := rpc.Call(ctx, m.peer(name), opCondition, wire.None{})
	if err != nil {
		c.Unfit = "it does not answer: start it, upgrade it or replace it"
	}
	m.peers.mu.Lock()
	defer m.peers.mu.Unlock()
	m.peers.conditions[name] = c
}

// names returns the three nodes' names, which are fixed at the founding.
func (m *Member) names(ctx context.Context) ([]string, error) {
	names, _, err := m.nodes(ctx)
	if err == nil && len(names) < Size {
		err = errUnfounded // A replica that lags has answered.
	}
	return names, err
}

// Problems returns what is wrong with the other nodes, and with this one's copy.
func (m *Member) Problems() (problems []wire.Problem) {
	m.peers.mu.Lock()
	conditions := maps.Clone(m.peers.conditions)
	m.peers.mu.Unlock()
	if err := m.store.Marked(); err != nil {
		conditions[m.name] = condition{Unfit: err.Error()}
	}
	for _, name := range slices.Sorted(maps.Keys(conditions)) {
		if unfit := conditions[name].Unfit; unfit != "" {
			problems = append(problems, wire.Problem{Part: wire.PartCluster, Code: wire.Unavailable, Message: fmt.Sprintf("node %s: %s", name, unfit)})
		}
	}
	return problems
}
