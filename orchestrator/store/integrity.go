package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"log/slog"
	"os"

	"github.com/google/renameio/v2"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/audit"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
)

// A witness is a file outside JetStream that records how far the log reached. JetStream truncates a damaged file to its
// last good message and reports itself healthy. If that dropped a started event, the task would run again. The witness
// is not synced: it may be behind the log after a power cut, but it is never ahead.
type witness struct {
	file *os.File
	saw  journal.Position // when it was opened
}

// witnessBytes is a fixed size, so that an update is one small write and needs no new space.
const witnessBytes = 256

func openWitness(dir datadir.Dir) (*witness, error) {
	file, err := os.OpenFile(dir.Path(datadir.Witness), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	w := &witness{file: file}
	text, err := io.ReadAll(file)
	var stored json.RawMessage
	_ = json.NewDecoder(bytes.NewReader(text)).Decode(&stored) // The comparison below catches any error.
	if len(text) > 0 && (json.Unmarshal(stored, &w.saw) != nil || !bytes.Equal(text, witnessText(w.saw))) {
		slog.Warn("ignoring a damaged file, and writing it anew", "path", file.Name())
		w.saw = journal.Position{}
	}
	return w, err
}

// witnessText returns the file's content. It ends with a checksum, so that a damaged witness is not mistaken for a
// damaged log.
func witnessText(at journal.Position) []byte {
	text, _ := json.Marshal(at) // Numbers and strings always encode.
	return fmt.Appendf(nil, "%-*s%08x\n", witnessBytes-9, text, crc32.ChecksumIEEE(text))
}

func (w *witness) record(at journal.Position) error {
	_, err := w.file.WriteAt(witnessText(at), 0)
	return err
}

// remembersLog reports whether anything outside JetStream says that there was a log.
func (s *Store) remembersLog() bool {
	_, err := os.Stat(s.Dir.Path(datadir.Checkpoint))
	return s.witness.saw.Seq > 0 || err == nil
}

// check compares the stream with the witness. It reads the whole log only if damage is already known, to locate it or
// to find that it has been repaired.
func (s *Store) check(ctx context.Context, state journal.State) error {
	if !state.Whole || s.config.Marked() != nil {
		if err := s.Journal.Check(ctx, state.Last); err != nil {
			return err
		}
		if err := s.forgetDamage(); err != nil {
			return err
		}
	}
	holds, err := s.Journal.Holds(ctx, s.witness.saw)
	if err == nil && !holds {
		return shortOf(s.History.Position().Head, s.witness.saw.Head)
	}
	return err
}

func shortOf(head, known events.Head) *events.Break {
	if head.Seq < known.Seq {
		return &events.Break{Seq: head.Seq + 1, Reason: fmt.Sprintf("it is missing: the log once reached event %d", known.Seq)}
	}
	return &events.Break{Seq: known.Seq, Reason: "it is not the event that was acknowledged"}
}

func (s *Store) checkCheckpoint() error {
	signed, err := s.SavedCheckpoint()
	if signed == "" {
		return err
	}
	head := s.History.Position().Head
	if head.Seq == 0 {
		return &events.Break{Seq: 1, Reason: "it is missing, with all the rest: the log is empty, yet it has a checkpoint"}
	}
	known, err := audit.Open(signed, s.publicKey)
	if err != nil {
		s.Fault = cmp.Or(s.Fault, wire.Errorf(wire.StoreDamaged, "the log cannot be checked against %s: %v. Nothing runs meanwhile. "+
			"If you know that only this file is at fault, run `runclerk stop`, delete it, and run `runclerk audit verify`", s.Dir.Path(datadir.Checkpoint), err))
		return nil
	}
	if known.Seq > head.Seq || known.Seq == head.Seq && known != head {
		return shortOf(head, known)
	}
	return nil
}

// SavedCheckpoint returns the latest checkpoint, or nothing if none was ever made.
func (s *Store) SavedCheckpoint() (string, error) {
	signed, err := os.ReadFile(s.Dir.Path(datadir.Checkpoint))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(signed), err
}

// SigningKey returns the log's private key.
func (s *Store) SigningKey() (string, error) {
	key, err := os.ReadFile(s.Dir.Path(datadir.SigningKey))
	return string(key), err
}

// Signer returns what signs this log's checkpoints.
func (s *Store) Signer() (*audit.Signer, error) {
	if s.Fault != nil {
		return nil, s.Fault
	}
	return s.signer()
}

func (s *Store) loadSigner() (*audit.Signer, error) {
	key, err := s.SigningKey()
	if err != nil {
		return nil, err
	}
	signer, err := audit.NewSigner(key)
	if err != nil {
		return nil, err
	}
	if _, err := audit.Open(signer.Sign(s.History.Position().Head), s.publicKey); err != nil {
		return nil, errors.New("it is not this log's key")
	}
	return signer, nil
}

// Seal returns the checkpoint for a sealed event. The caller has made sure that there is a signer.
func (s *Store) Seal(head events.Head, e events.Event) string {
	signer, _ := s.signer()
	return signer.Seal(head, e)
}

// SaveCheckpoint signs a head, and keeps that as the latest checkpoint.
func (s *Store) SaveCheckpoint(head events.Head) error {
	signer, err := s.Signer()
	if err != nil {
		return err
	}
	return renameio.WriteFile(s.Dir.Path(datadir.Checkpoint), []byte(signer.Sign(head)), 0o600)
}
