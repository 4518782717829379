package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// extents says how far each stream is to be read.
type extents map[wire.StreamName]uint64

// A reading is what a node found in its own copy.
type reading struct {
	Digests map[wire.StreamName]string `json:"digests"`
	Damage  string                     `json:"damage,omitempty"`
}

// A verdict tells a node what is damaged in its copy, if anything.
type verdict struct {
	Damage string `json:"damage,omitempty"`
}

// CheckCopies has each node read all of its own copy, and compares what they read. A node whose copy
// is damaged remembers that, and leaves the lead to the others.
func (m *Member) CheckCopies(ctx context.Context, bounds wire.Bounds) ([]wire.Copy, error) {
	names, err := m.names(ctx)
	if err != nil {
		return nil, wire.Errorf(wire.Unavailable, "listing the cluster's nodes: %v", err)
	}
	upTo := extents{}
	for name, span := range bounds.Streams {
		upTo[name] = span.Last
	}
	readings, failures := m.readCopies(ctx, names, upTo)
	differing := differences(readings)
	if len(differing) > 0 {
		// Old messages are removed while the nodes read, so a difference counts only if it lasts.
		first := readings
		readings, failures = m.readCopies(ctx, names, upTo)
		differing = differences(readings)
		for node, stream := range differing {
			if !sameDigests(first, readings, stream) {
				delete(differing, node)
				failures[node] = errors.New("its messages kept changing: try again")
			}
		}
	}
	var copies []wire.Copy
	for _, node := range names {
		found := verdict{readings[node].Damage}
		if stream, differs := differing[node]; differs {
			found.Damage = fmt.Sprintf("its stream %s differs from that of the other nodes", stream)
		}
		checked, err := wire.Copy{}, failures[node]
		if err == nil && found.Damage != "" && len(differing) > 1 {
			// Telling both to discard their copies could destroy the one that is right.
			checked = wire.Copy{Node: node, State: wire.CopyDamaged, Detail: found.Damage + ", and only three copies can show which is right"}
		} else if err == nil {
			checked, err = callPeer(ctx, m, node, opVerdict, found)
		}
		if err != nil {
			checked = wire.Copy{Node: node, State: wire.CopyUnchecked, Detail: err.Error()}
		}
		copies = append(copies, checked)
	}
	return copies, ctx.Err()
}

// callPeer waits for an answer for as long as the node shows that it is there.
func callPeer[Req, Resp any](ctx context.Context, m *Member, node string, op wire.Op[Req, Resp], req Req) (Resp, error) {
	resp, err := rpc.CallWatching(ctx, m.peer(node), op, req, func(ctx context.Context) error {
		_, err := rpc.Call(ctx, m.peer(node), opCondition, wire.None{})
		return err
	})
	if _, answered := errors.AsType[*wire.Error](err); err != nil && !answered {
		err = errors.New("it does not answer")
	}
	return resp, err
}

func (m *Member) readCopies(ctx context.Context, nodes []string, upTo extents) (map[string]reading, map[string]error) {
	readings, failures := map[string]reading{}, map[string]error{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, node := range nodes {
		asking.Go(func() {
			found, err := callPeer(ctx, m, node, opReadCopy, upTo)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures[node] = err
			} else {
				readings[node] = found
			}
		})
	}
	asking.Wait()
	return readings, failures
}

// differences returns, by node, a stream in which its copy agrees with no other that could be read.
func differences(readings map[string]reading) map[string]wire.StreamName {
	differing := map[string]wire.StreamName{}
	for _, stream := range wire.Streams() {
		holders := map[string][]string{} // by digest
		for node, r := range readings {
			if r.Damage == "" {
				holders[r.Digests[stream]] = append(holders[r.Digests[stream]], node)
			}
		}
		for _, nodes := range holders {
			if len(nodes) == 1 && len(holders) > 1 {
				differing[nodes[0]] = stream
			}
		}
	}
	return differing
}

func sameDigests(first, second map[string]reading, stream wire.StreamName) bool {
	for node, r := range second {
		if first[node].Digests[stream] != r.Digests[stream] {
			return false
		}
	}
	return true
}

// readCopy reads this node's own copy of every stream.
func (m *Member) readCopy(ctx context.Context, upTo extents) (reading, error) {
	if !m.caughtUp.Load() {
		return reading{}, errors.New("it is catching up with the others")
	}
	found := reading{Digests: map[wire.StreamName]string{}}
	for _, stream := range wire.Streams() {
		own, err := m.broker.Copy(store.StreamName(stream))
		if err != nil {
			return found, err
		}
		reached := awaitMessage(ctx, own, upTo[stream])
		if !reached && !m.broker.Current(store.StreamName(stream)) {
			return found, errors.New("it is behind the others")
		}
		holes := stream != wire.LogStream // A hole that only this copy has makes its digest differ.
		found.Digests[stream], err = own.Digest(ctx, upTo[stream], holes)
		if err == nil {
			err = m.checkNewestBlock(stream)
		}
		if cause := context.Cause(m.broker.Working()); cause != nil { // After a failed write, a read error does not mean damage.
			return found, store.WriteFailure(m.store.Dir, cause)
		}
		if _, damaged := errors.AsType[broker.Unreadable](err); damaged {
			return reading{Damage: fmt.Sprintf("in its stream %s, %v", stream, err)}, nil
		} else if err != nil {
			return found, err
		}
	}
	return found, nil
}

func (m *Member) checkNewestBlock(stream wire.StreamName) error {
	number, err := m.broker.NewestDamage(store.StreamName(stream))
	if number > 0 {
		return broker.Unreadable(number)
	}
	return err
}

func (m *Member) takeVerdict(v verdict) (wire.Copy, error) {
	if v.Damage == "" {
		return wire.Copy{Node: m.name, State: wire.CopyIntact}, m.store.MarkWhole()
	}
	damage := m.store.DamagedCopy(v.Damage)
	if err := m.store.MarkDamaged(damage.Message); err != nil {
		slog.Error("noting the damage", "error", err)
	}
	return wire.Copy{Node: m.name, State: wire.CopyDamaged, Detail: damage.Message}, nil
}
