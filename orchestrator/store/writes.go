package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// A Broker reports the failures that JetStream does not tell its clients about, and reaches its files.
type Broker interface {
	Scrubber
	// Working returns a context that ends, with the cause, once a write has failed.
	Working() context.Context
	Fail(cause error)
	// NewestDamage returns the first damaged message of the block that JetStream reads from memory, or zero.
	NewestDamage(stream string) (uint64, error)
}

// WriteFailure returns the error that users get after a write has failed.
func WriteFailure(dir datadir.Dir, cause error) error {
	return wire.Errorf(wire.StoreFull, "a write to %s failed (%v): free some space or mend the disk, and runclerk goes on by itself", dir, cause)
}

// failure returns an error once a write has failed. This Store then accepts no more writes, since only reopening the
// store shows whether that write landed.
func (s *Store) failure() error {
	if s.working.Err() == nil {
		return nil
	}
	return WriteFailure(s.Dir, context.Cause(s.working))
}

// Fail ends all writing to a single server's store, until JetStream has been restarted.
func (s *Store) Fail(cause error) {
	if s.config.Broker != nil && s.working.Err() == nil {
		s.config.Broker.Fail(cause)
	}
}

// A watchedJetStream gives up on a write as soon as the broker reports a failure. JetStream never answers a failed
// write.
type watchedJetStream struct {
	jetstream.JetStream
	store *Store
}

// graceTime lets the writes to other streams finish after one has failed.
const graceTime = 500 * time.Millisecond

var errNoAnswer = errors.New("the disk does not answer")

// stallTime is how long a write may take before that is a problem. It fails only much later.
const stallTime = 3 * time.Second

// watchForStall counts a write as stalled from stallTime until done is called.
func (s *Store) watchForStall() (done func()) {
	timer := time.AfterFunc(stallTime, func() { s.stalled.Add(1) })
	return func() {
		if !timer.Stop() {
			s.stalled.Add(-1)
		}
	}
}

// stall returns an error while a write waits for the disk. In a cluster it more likely waits for an election.
func (s *Store) stall() error {
	if s.stalled.Load() <= 0 || s.config.Replicas > 1 {
		return nil
	}
	return wire.Errorf(wire.StoreFull, "a write to %s has waited for over %s, and commands wait behind it: find out why that disk is slow", s.Dir, stallTime)
}

func (js watchedJetStream) PublishMsg(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	if err := js.store.failure(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, js.Options().DefaultTimeout, errNoAnswer)
	defer cancel()
	defer context.AfterFunc(js.store.working, func() { time.AfterFunc(graceTime, cancel) })()
	defer js.store.watchForStall()()
	ack, err := js.JetStream.PublishMsg(ctx, msg, opts...)
	if err == nil {
		return ack, nil
	}
	// In a cluster, silence is more likely an election.
	if js.store.config.Replicas == 1 && errors.Is(context.Cause(ctx), errNoAnswer) {
		js.store.Fail(errNoAnswer)
	}
	if failure := js.store.failure(); failure != nil {
		return nil, failure
	}
	return nil, err
}

// probeOffset is the furthest that JetStream writes into a file, so that a probe also hits any limit on file size.
const probeOffset = 8 << 20

// Probe returns nil if the disk seems to take the store's writes again. It changes nothing that is stored.
func (c Config) Probe() error {
	if err := Room(c.Dir, Command); err != nil {
		return err
	}
	if err := probeFolder(string(c.Dir)); err != nil {
		return err
	}
	if err := mayWrite(c.Dir.Path(datadir.Witness)); err != nil {
		return err
	}
	return filepath.WalkDir(c.streamsDir(), func(path string, _ fs.DirEntry, err error) error {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return mayWrite(path)
	})
}

func mayWrite(path string) error {
	if err := unix.Access(path, unix.W_OK); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}

func probeFolder(dir string) error {
	file, err := os.CreateTemp(dir, "probe")
	if err != nil {
		return err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return err
	}
	if _, err := file.WriteAt([]byte{0}, probeOffset); err != nil {
		return err
	}
	return file.Sync()
}
