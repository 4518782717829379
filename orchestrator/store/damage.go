package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

// streamsDir returns the folder of JetStream's files.
func (c Config) streamsDir() string {
	if c.Replicas > 1 {
		return c.Dir.Path(datadir.Replica)
	}
	return c.Dir.Path(datadir.Store)
}

// markPath returns the path of the file that records damage across restarts, since a start reads little of the log. The
// file lies beside the damaged ones, so moving those aside removes it too.
func (c Config) markPath() string { return filepath.Join(c.streamsDir(), "damaged") }

// MarkDamaged remembers that the streams' files are damaged.
func (c Config) MarkDamaged(message string) error {
	return renameio.WriteFile(c.markPath(), []byte(message), 0o600)
}

// MarkWhole removes the record that MarkDamaged made.
func (c Config) MarkWhole() error {
	if err := os.Remove(c.markPath()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Marked returns the damage that is remembered, or nil.
func (c Config) Marked() error {
	message, err := os.ReadFile(c.markPath())
	if err != nil {
		return nil //nolint:nilerr // There is no mark, or the disk fails and says so elsewhere.
	}
	return wire.Errorf(wire.StoreDamaged, "%s", message)
}

// DamagedCopy returns the error that says how to mend this node's copy of a cluster's store.
func (c Config) DamagedCopy(what string) *wire.Error {
	return wire.Errorf(wire.StoreDamaged, "its copy of the store is damaged: %s. To mend it, stop that node, move %s aside, "+
		"and start it again while the other two are up: it copies everything from them", what, c.streamsDir())
}

func (s *Store) describeDamage(at *events.Break) *wire.Error {
	if s.config.Replicas > 1 {
		return s.config.DamagedCopy(fmt.Sprint("the log breaks at ", at))
	}
	return wire.Errorf(wire.StoreDamaged, "the log in %s is damaged at %v. Nothing runs from it, since a task could run twice. "+
		"Save what is left with `runclerk audit export`, run `runclerk stop`, move the folder aside, and then `runclerk restore` a backup or start afresh", s.Dir, at)
}

// noteDamage reports whether an error from opening the store means that the log is damaged. It keeps the first such
// error as the store's Fault.
func (s *Store) noteDamage(err error) bool {
	at, damaged := errors.AsType[*events.Break](err)
	if damaged && s.Fault == nil {
		s.Fault = s.describeDamage(at)
	}
	return damaged
}

// reportDamage records damage that a read has found. Running executions were decided from an intact log, so they may
// finish and be recorded. Nothing else starts.
func (s *Store) reportDamage(damage journal.Damage) error {
	if err := s.failure(); err != nil { // A failing disk may also fail reads of intact data.
		return err
	}
	told := s.describeDamage(damage.Break)
	if s.foundDamage.CompareAndSwap(nil, &damage) {
		s.mark(told)
	}
	if s.config.Replicas > 1 { // Another node is about to lead, with its own copy.
		told = wire.Errorf(wire.Unavailable, "the leader cannot answer, since %v", told)
	}
	return damageError{told, damage.Break}
}

// A damageError is a break in the log, with the message for users.
type damageError struct {
	told *wire.Error
	at   *events.Break
}

func (e damageError) Error() string   { return e.told.Message }
func (e damageError) Unwrap() []error { return []error{e.told, e.at} }

func (s *Store) mark(damage *wire.Error) {
	slog.Error("the store is damaged", "error", damage)
	if err := s.config.MarkDamaged(damage.Message); err != nil {
		slog.Error("noting the damage for the next start", "error", err)
	}
}

// Damage returns the damage that keeps executions from starting, or nil. It was found by Open or by a later read.
func (s *Store) Damage() *wire.Error {
	if s.Fault != nil {
		return s.Fault
	}
	if damage := s.foundDamage.Load(); damage != nil {
		return s.describeDamage(damage.Break)
	}
	return nil
}

// LookAtDisk makes the next reads come from the files and not from JetStream's cache, and checks the newest block,
// which stays cached. Call it before a verification.
func (s *Store) LookAtDisk(ctx context.Context) error {
	stream.ForgetBlocks()
	batch, err := s.newestDamage()
	if batch > 0 {
		_ = s.Journal.ReportMissing(ctx, batch) // It becomes the store's damage.
	}
	return err
}

func (s *Store) newestDamage() (batch uint64, err error) {
	if s.config.Broker == nil || s.config.Replicas > 1 {
		return 0, nil
	}
	return s.config.Broker.NewestDamage(StreamName(wire.LogStream))
}

// RetryMissing withdraws the report of a missing batch if the batch can be read again. JetStream gives the same answer
// for a damaged block and for one that it briefly could not open.
func (s *Store) RetryMissing(ctx context.Context) error {
	damage := s.foundDamage.Load()
	if damage == nil || damage.Missing == 0 {
		return nil
	}
	if batch, err := s.newestDamage(); batch > 0 || err != nil {
		return err
	}
	lines, err := s.Journal.Lines(ctx, damage.Missing)
	if err != nil || len(lines) == 0 {
		return err
	}
	err = s.Journal.Check(ctx, s.History.Position().Batch)
	if at, damaged := errors.AsType[*events.Break](err); damaged {
		s.foundDamage.Store(&journal.Damage{Break: at})
		return nil
	} else if err != nil {
		return err
	}
	s.foundDamage.Store(nil)
	return s.forgetDamage()
}

// forgetDamage removes the damage mark, after the whole log has been read without error. In a cluster the mark stays,
// since those reads may have come from another node's copy.
func (s *Store) forgetDamage() error {
	if s.config.Replicas > 1 {
		return nil
	}
	return s.config.MarkWhole()
}
