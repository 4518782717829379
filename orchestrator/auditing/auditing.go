// Package auditing looks after the log as a whole: it signs checkpoints, gives verifiers and backups the
// streams as they are stored, and has the read model rebuilt.
//
// It records no event but a seal. Verifying is for the client, with events/audit, since a server cannot vouch for itself.
package auditing

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

// A Log makes an event durable.
type Log interface {
	Record(kind store.Write, actor, subject string, data events.Data) error
}

// A Cluster is the nodes that each hold a copy of the store.
type Cluster interface {
	CheckCopies(context.Context, wire.Bounds) ([]wire.Copy, error)
}

// Config describes the service.
type Config struct {
	Log   Log
	Store *store.Store
	// Cluster is used only if Clustered is set.
	Clustered bool
	Cluster   Cluster
}

// A Service looks after the log as a whole.
type Service struct {
	Config
	signed uint64 // the seq of the last checkpoint
	// covered is when, in Unix nanoseconds, the checkpoint was last known to cover the whole log.
	covered atomic.Int64

	rebuilds sync.WaitGroup
	mu       sync.Mutex
	latest   *rebuild
}

// New returns a service for a store.
func New(config Config) *Service {
	svc := &Service{Config: config}
	svc.covered.Store(time.Now().UnixNano())
	return svc
}

// Seal returns bounds that end with a sealed event. Events may follow it in its batch, so a reader
// stops at Events.
func (svc *Service) Seal(ctx context.Context, c access.Caller, _ wire.None) (wire.Bounds, error) {
	if damage := svc.Store.Damage(); damage != nil {
		return wire.Bounds{}, damage
	}
	signer, err := svc.Store.Signer()
	if err != nil {
		return wire.Bounds{}, err
	}
	last, err := svc.lastSeal(ctx)
	if err == nil && last.Seq != svc.Store.History.Position().Seq {
		err = svc.Log.Record(store.Outcome, c.Actor, "", &events.Sealed{})
		if err == nil {
			last, err = svc.lastSeal(ctx)
		}
	}
	if err != nil {
		return wire.Bounds{}, err
	}
	at := svc.Store.History.Position()
	last.Log = at.Log
	return svc.boundsAt(ctx, journal.Position{Head: last, Batch: at.Batch}, signer.Sign(last))
}

func (svc *Service) lastSeal(ctx context.Context) (events.Head, error) {
	page, err := svc.Store.History.Notices(ctx, wire.Filter{Types: []events.Type{events.TypeSealed}, Limit: 1}, nil)
	if err != nil || len(page.Lines) == 0 {
		return events.Head{}, err
	}
	env, err := events.ParseEnvelope(page.Lines[0])
	return events.Head{Seq: env.Seq, Hash: events.Hash(page.Lines[0])}, err
}

// Bounds returns how far each stream reaches, with the last checkpoint.
func (svc *Service) Bounds(ctx context.Context, _ access.Caller, _ wire.None) (wire.Bounds, error) {
	saved, err := svc.Store.SavedCheckpoint() // First, so that it cannot be of a later event.
	if err != nil {
		return wire.Bounds{}, err
	}
	return svc.boundsAt(ctx, svc.Store.History.Position(), saved)
}

// CheckLog reads the whole log, and fails if it is damaged.
func (svc *Service) CheckLog(ctx context.Context, _ access.Caller, _ wire.None) (wire.None, error) {
	if damage := svc.Store.Damage(); damage != nil {
		return wire.None{}, damage
	}
	return wire.None{}, svc.Store.Journal.Check(ctx, svc.Store.History.Position().Batch)
}

// CheckCopies checks each node's copy of the store.
func (svc *Service) CheckCopies(ctx context.Context, _ access.Caller, _ wire.None) ([]wire.Copy, error) {
	if !svc.Clustered {
		return nil, svc.Store.LookAtDisk(ctx)
	}
	bounds, err := svc.boundsAt(ctx, svc.Store.History.Position(), "")
	if err != nil {
		return nil, err
	}
	return svc.Cluster.CheckCopies(ctx, bounds)
}

func (svc *Service) boundsAt(ctx context.Context, at journal.Position, checkpoint string) (wire.Bounds, error) {
	bounds := wire.Bounds{Events: at.Seq, Checkpoint: checkpoint, Fault: svc.Store.Damage(), Streams: map[wire.StreamName]wire.Span{}}
	for _, name := range wire.Streams() {
		state, err := svc.Store.Stream(name).State(ctx)
		if err != nil {
			return bounds, err
		}
		span := wire.Span{After: max(state.FirstSeq, 1) - 1, Last: state.LastSeq, Bytes: state.Bytes}
		if name == wire.LogStream && svc.Store.Fault == nil {
			span.Last = at.Batch
		}
		bounds.Streams[name] = span
	}
	return bounds, nil
}

// Dump returns a stream's next messages as they are stored. Only an admin gets more than a verification needs.
func (svc *Service) Dump(ctx context.Context, c access.Caller, dump wire.Dump) (reply wire.Messages, err error) {
	verified := []wire.StreamName{wire.LogStream, wire.OutputStream, wire.TextStream}
	if err := access.Admins.Check(c, "a backup"); err != nil && !slices.Contains(verified, dump.Stream) {
		return reply, err
	}
	s := svc.Store.Stream(dump.Stream)
	if s == nil {
		return reply, wire.Errorf(wire.InvalidRequest, "there is no stream %.40q", dump.Stream)
	}
	var window []stream.Message
	if dump.Stream == wire.LogStream {
		window, err = svc.Store.Journal.Window(ctx, dump.After, dump.Last, svc.Store.History.Position().Batch)
	} else {
		window, err = s.Window(ctx, stream.All, dump.After, dump.Last)
	}
	for _, msg := range window {
		reply.List = append(reply.List, wire.Message{Seq: msg.Sequence, Subject: msg.Subject, Data: msg.Data})
	}
	reply.Done = len(window) == 0 || window[len(window)-1].Sequence == dump.Last
	return reply, err
}

// SigningKey returns the private key that signs checkpoints, for a backup.
func (svc *Service) SigningKey(context.Context, access.Caller, wire.None) (string, error) {
	return svc.Store.SigningKey()
}
