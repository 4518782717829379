package backup

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go"
	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/audit"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
)

// Restored says what a restore brought back.
type Restored struct {
	Events uint64
	Lost   int // the executions that were open in the backup
}

// Restore fills a data directory that has no log. The caller holds its lock. Everything is assembled in a staging
// folder, so a failed restore leaves the directory as it was.
func Restore(ctx context.Context, dir datadir.Dir, r io.Reader) (Restored, error) {
	// The store comes last: until it is there, the checkpoint keeps a daemon from starting afresh.
	moved := []datadir.Name{datadir.Checkpoint, datadir.SigningKey, datadir.Store}
	for _, name := range append(moved, datadir.History, datadir.Witness) {
		if _, err := os.Lstat(dir.Path(name)); err == nil {
			return Restored{}, fmt.Errorf("%s has a log already, and a restore never overwrites one: move that folder aside, or set RUNCLERK_HOME to an empty one", dir)
		}
	}
	staging := datadir.Dir(filepath.Join(string(dir), "restoring"))
	if err := os.RemoveAll(string(staging)); err != nil {
		return Restored{}, err
	}
	defer os.RemoveAll(string(staging))
	if _, err := staging.Create(); err != nil {
		return Restored{}, err
	}
	restored, err := unpack(ctx, staging, r)
	if err != nil {
		return restored, fmt.Errorf("nothing was restored: %w", err)
	}
	unix.Sync()
	for _, name := range moved {
		if err := os.Rename(staging.Path(name), dir.Path(name)); err != nil {
			return restored, err
		}
	}
	unix.Sync()
	return restored, nil
}

// maxEntryBytes is ample for a page: one window of messages, and the one that overflows it.
const maxEntryBytes = 2 * wire.MaxMessageBytes

type reader struct{ *tar.Reader }

func (r reader) next() (name string, content []byte, err error) {
	header, err := r.Next()
	if err == nil && header.Size > maxEntryBytes {
		err = errors.New("an entry is too large")
	}
	if err == nil {
		content = make([]byte, header.Size)
		_, err = io.ReadFull(r, content)
	}
	if err != nil {
		return "", nil, fmt.Errorf("the file is not a runclerk backup, or is damaged or cut short (%w)", err)
	}
	return header.Name, content, nil
}

func (r reader) head() (about manifest, key string, err error) {
	name, content, err := r.next()
	if err != nil {
		return about, "", err
	}
	if name != manifestEntry || json.Unmarshal(content, &about) != nil {
		return about, "", errors.New("the file is not a runclerk backup")
	}
	if about.Format > events.Format {
		return about, "", fmt.Errorf("the backup has format %d, and this runclerk knows only format %d: upgrade runclerk", about.Format, events.Format)
	}
	_, content, err = r.next()
	return about, string(content), err
}

func unpack(ctx context.Context, dir datadir.Dir, r io.Reader) (Restored, error) {
	plain, err := zstd.NewReader(r)
	if err != nil {
		return Restored{}, err
	}
	defer plain.Close()
	archive := reader{tar.NewReader(plain)}
	about, key, err := archive.head()
	if err != nil {
		return Restored{}, err
	}
	signer, err := audit.NewSigner(key)
	if err != nil {
		return Restored{}, err
	}
	b, err := broker.Start(broker.Config{StoreDir: dir.Path(datadir.Store), Unsynced: true})
	if err != nil {
		return Restored{}, err
	}
	defer b.Close()
	frames := about.Streams[wire.OutputStream]
	s, err := store.OpenStreams(ctx, store.Config{Dir: dir, Connect: b.ConnectStore, Replicas: 1})
	if err != nil {
		return Restored{}, err
	}
	f := filler{store: s, frames: frames}
	f.Checkpoints = []string{about.Checkpoint}
	if err := f.fill(ctx, archive); err != nil {
		return Restored{}, err
	}
	if _, err := io.Copy(io.Discard, plain); err != nil { // The checksum is at the very end.
		return Restored{}, fmt.Errorf("the backup is damaged (%w)", err)
	}
	closing, head, err := f.closingEvents(time.Now())
	if err := errors.Join(err, f.End(about.Events), s.Output.Reach(ctx, frames.Last), f.log(ctx, closing)); err != nil {
		return Restored{}, err
	}
	return Restored{head.Seq, len(closing)}, errors.Join(
		os.WriteFile(dir.Path(datadir.SigningKey), []byte(key), 0o600),
		os.WriteFile(dir.Path(datadir.Checkpoint), []byte(signer.Sign(head)), 0o600))
}

// A filler appends a backup's pages to new streams.
type filler struct {
	chain
	store  *store.Store
	frames wire.Span // the output that is yet to come
}

func (f *filler) fill(ctx context.Context, archive reader) error {
	for {
		name, content, err := archive.next()
		if err != nil || name == endEntry {
			return err
		}
		var page wire.Messages
		if err := page.UnmarshalBinary(content); err != nil {
			return fmt.Errorf("the backup's entry %s is damaged: %w", name, err)
		}
		if err := f.page(ctx, wire.StreamName(path.Dir(name)), page); err != nil {
			return err
		}
	}
}

func (f *filler) page(ctx context.Context, name wire.StreamName, page wire.Messages) error {
	if f.store.Stream(name) == nil {
		return fmt.Errorf("the backup holds a stream %.40q that this runclerk does not know: upgrade runclerk", name)
	}
	var msgs []*nats.Msg
	var batches [][]byte
	for _, m := range page.List {
		if !strings.HasPrefix(m.Subject, string(name)) {
			return fmt.Errorf("the backup's message %d does not belong to the stream %s", m.Seq, name)
		}
		msgs, batches = append(msgs, &nats.Msg{Subject: m.Subject, Data: m.Data}), append(batches, m.Data)
	}
	if name == wire.OutputStream {
		return f.output(ctx, page.List, msgs)
	} else if name != wire.LogStream {
		return f.store.Stream(name).AppendAll(ctx, msgs)
	}
	if err := f.add(page); err != nil {
		return err
	}
	return f.log(ctx, batches)
}

// log joins small batches: only the order of the events matters, and fewer messages read faster.
func (f *filler) log(ctx context.Context, batches [][]byte) error {
	const joinedBytes = 16 << 10
	var msgs []*nats.Msg
	for _, lines := range batches {
		if n := len(msgs); n > 0 && len(msgs[n-1].Data)+len(lines) <= joinedBytes {
			msgs[n-1].Data = append(msgs[n-1].Data, lines...)
		} else {
			msgs = append(msgs, &nats.Msg{Subject: journal.Subject, Data: slices.Clone(lines)})
		}
	}
	return f.store.Stream(wire.LogStream).AppendAll(ctx, msgs)
}

// output gives each frame its old number, since the log refers to frames by number.
func (f *filler) output(ctx context.Context, list []wire.Message, msgs []*nats.Msg) error {
	for len(list) > 0 {
		run := 1
		for run < len(list) && list[run].Seq == list[run-1].Seq+1 {
			run++
		}
		first, last := list[0].Seq, list[run-1].Seq
		if first <= f.frames.After || last > f.frames.Last {
			return fmt.Errorf("the backup is damaged: its output frame %d is out of place", first)
		}
		if err := errors.Join(f.store.Output.Reach(ctx, first-1), f.store.Output.Stream().AppendAll(ctx, msgs[:run])); err != nil {
			return err
		}
		f.frames.After, list, msgs = last, list[run:], msgs[run:]
	}
	return nil
}
