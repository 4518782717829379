// Package store opens everything that a data directory keeps, and checks that it is whole before
// anything acts on it. It reports damage and never repairs the log.
package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/audit"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/history"
	"github.com/runclerk/runclerk/orchestrator/store/blobs"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
	"github.com/runclerk/runclerk/orchestrator/store/output"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
	"github.com/runclerk/runclerk/orchestrator/store/texts"
)

// A Store is an open data directory.
type Store struct {
	Dir     datadir.Dir
	Journal *journal.Journal
	Output  *output.Store
	Private *Private
	Blobs   *blobs.Store
	Texts   *texts.Store
	History *history.History
	// Absences is filled by Open.
	Absences *Absences

	// Standing holds the events that later decisions depend on, as of when the store was opened.
	Standing []events.Event
	// Fault, if set, is a problem that Open found and that forbids writing the log. The intact part can still be read.
	Fault *wire.Error

	config      Config
	working     context.Context                // ends once a write has failed
	foundDamage atomic.Pointer[journal.Damage] // the first damage that a read has found
	stalled     atomic.Int32                   // how many writes are overdue
	publicKey   string
	signer      func() (*audit.Signer, error)
	witness     *witness
	conns       []*nats.Conn
}

// Config says how to open a store.
type Config struct {
	Dir datadir.Dir
	// Connect returns a connection that can use JetStream. The log gets one of its own, since
	// sharing one with a flood of output doubles its latency.
	Connect  func() (*nats.Conn, error)
	Replicas int
	Progress history.Progress
	// Broker, if set, reports a failed write at once, and keeps the store from making another.
	Broker Broker
}

// storeTimeout is how long JetStream may take over one request.
const storeTimeout = 15 * time.Second

// clusterTimeout is shorter, since there a timeout mostly means an election, and the lost request
// holds up the next leader.
const clusterTimeout = 2 * time.Second

// JetStream makes a new connection, which the caller closes.
func (c Config) JetStream() (jetstream.JetStream, error) {
	conn, err := c.Connect()
	if err != nil {
		return nil, err
	}
	timeout := storeTimeout
	if c.Replicas > 1 {
		timeout = clusterTimeout
	}
	return jetstream.New(conn, jetstream.WithDefaultTimeout(timeout), jetstream.WithPublishAsyncTimeout(storeTimeout))
}

// OpenStreams opens the streams alone, unchecked.
func OpenStreams(ctx context.Context, config Config) (*Store, error) {
	s := &Store{Dir: config.Dir, Absences: newAbsences(), config: config, working: context.Background()}
	if config.Broker != nil {
		s.working = config.Broker.Working()
	}
	s.signer = sync.OnceValues(s.loadSigner)
	if err := s.openStreams(ctx, config); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Store) openStreams(ctx context.Context, config Config) (err error) {
	var logs, bulk jetstream.JetStream
	for _, js := range []*jetstream.JetStream{&logs, &bulk} {
		if *js, err = config.JetStream(); err != nil {
			return err
		}
		s.conns = append(s.conns, (*js).Conn())
		*js = watchedJetStream{*js, s}
	}
	if s.Journal, err = journal.Open(ctx, logs, config.Replicas); err != nil {
		return err
	}
	if s.Output, err = output.Open(ctx, bulk, config.Replicas); err != nil {
		return err
	}
	if s.Blobs, err = blobs.Open(ctx, bulk, config.Replicas); err != nil {
		return err
	}
	if s.Texts, err = texts.Open(ctx, logs, config.Replicas); err != nil {
		return err
	}
	s.Private, err = openPrivate(ctx, logs, config.Replicas)
	return err
}

// Open opens the store, and begins a log if there never was one.
func Open(ctx context.Context, config Config) (*Store, error) {
	// A start may have to record that executions were lost.
	if err := Room(config.Dir, Outcome); err != nil {
		return nil, err
	}
	s, err := OpenStreams(ctx, config)
	if err != nil {
		return nil, err
	}
	if s.witness, err = openWitness(config.Dir); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.Journal.OnDamage(s.reportDamage)
	state, err := s.Journal.State(ctx)
	if err == nil && state.Last == 0 && !s.remembersLog() {
		state, err = s.begin(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.History, err = history.Open(ctx, config.Dir.Path(datadir.History), s.Journal, state.Last, config.Progress)
	if err == nil {
		err = s.check(ctx, state)
	}
	if s.History != nil && (err == nil || s.noteDamage(err)) {
		err = s.load(ctx)
	}
	if err != nil && !s.noteDamage(err) {
		return nil, errors.Join(err, s.Close())
	}
	if s.Fault != nil && s.Fault.Code == wire.StoreDamaged && s.foundDamage.Load() == nil {
		s.mark(s.Fault)
	}
	return s, nil
}

func (s *Store) begin(ctx context.Context) (journal.State, error) {
	log := events.NewID()
	private, public, err := audit.NewKey(log)
	if err != nil {
		return journal.State{}, err
	}
	if err := renameio.WriteFile(s.Dir.Path(datadir.SigningKey), []byte(private), 0o600); err != nil {
		return journal.State{}, fmt.Errorf("saving the signing key: %w", err)
	}
	first := events.Event{Seq: 1, Time: time.Now(), Actor: events.System, Data: &events.Opened{Log: log, Format: events.Format, PublicKey: public}}
	line, err := new(events.Head).Extend(first)
	if err != nil {
		return journal.State{}, err
	}
	return journal.State{Last: 1, Whole: true}, s.Journal.Write(ctx, 0, append(line, '\n'))
}

// load reads the standing events, and applies those that concern the store: the key, the format and removed output.
func (s *Store) load(ctx context.Context) (err error) {
	if s.Standing, err = s.History.Standing(ctx); err != nil {
		return err
	}
	s.Absences.apply(s.Standing)
	var removed uint64
	for _, e := range s.Standing {
		switch data := e.Data.(type) {
		case *events.Opened:
			s.publicKey = data.PublicKey
			if data.Format > events.Format {
				s.Fault = wire.Errorf(wire.Unavailable, "the log in %s has format %d, and this runclerk writes only format %d: upgrade runclerk", s.Dir, data.Format, events.Format)
			}
		case *events.OutputRemoved:
			removed = data.Before
		case *events.OutputTrimmed:
			s.Output.Trimmed(*data)
		}
	}
	s.Output.Removed(removed)
	if err := s.checkCheckpoint(); err != nil || s.Fault != nil {
		return err
	}
	if _, err := s.signer(); err != nil {
		s.Fault = wire.Errorf(wire.StoreDamaged, "the signing key is damaged or gone (%v). Nothing runs meanwhile. "+
			"Run `runclerk stop` and put %s back from a backup, or move the folder aside and start afresh", err, s.Dir.Path(datadir.SigningKey))
		return nil
	}
	// The log may be one batch ahead of the witness. That batch is about to be acted on, so record it.
	return errors.Join(s.witness.record(s.History.Position()), s.Output.Reach(ctx, s.History.Frames()), s.Output.Remove(ctx, removed), s.Output.Trim(ctx))
}

// Stream returns one of the streams, or nil.
func (s *Store) Stream(name wire.StreamName) *stream.Stream {
	switch name {
	case wire.LogStream:
		return s.Journal.Stream()
	case wire.OutputStream:
		return s.Output.Stream()
	case wire.PrivateStream:
		return s.Private.stream
	case wire.BlobStream:
		return s.Blobs.Stream()
	case wire.TextStream:
		return s.Texts.Stream()
	}
	return nil
}

// Committed records a durable batch in the witness and the history. Nobody may act on the batch before it returns.
func (s *Store) Committed(batch journal.Batch) error {
	if err := s.witness.record(batch.Position); err != nil {
		return err
	}
	defer s.Absences.apply(batch.Events)
	return s.History.Apply(batch)
}

// Close closes the files and the connections.
func (s *Store) Close() (err error) {
	if s.witness != nil {
		err = s.witness.file.Close()
	}
	if s.History != nil {
		err = errors.Join(err, s.History.Close())
	}
	for _, conn := range s.conns {
		conn.Close()
	}
	return err
}
