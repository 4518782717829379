package store

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/store/output"
)

// A Scrubber works on this node's own copies of the streams, which it names as JetStream does.
type Scrubber interface {
	// Size returns the number of a copy's last message, and how many it has.
	Size(stream string) (last, messages uint64, err error)
	// Remove deletes the messages on a subject past after that judge says, for as long as that wants more.
	Remove(stream, subject string, after uint64, judge func(seq uint64, data []byte) (remove, more bool)) error
	// Scrub takes the bytes of all deleted messages out of a copy's files.
	Scrub(stream string) error
}

// A Clearing asks a node to take what was erased off its own disk. The leader has deleted all but the
// output by then: that stream denies deletes, so each node removes the frames from its own copy.
type Clearing struct {
	Erasures []Erasure                `json:"erasures"` // all, oldest first
	Sizes    map[wire.StreamName]Size `json:"sizes"`    // of the leader's streams, after its deletes
}

// A Size says how far a stream has come.
type Size struct {
	Last     uint64 `json:"last"`
	Messages uint64 `json:"messages"`
}

// erasable lists the streams that an erasure takes something from.
func erasable() []wire.StreamName {
	return slices.DeleteFunc(wire.Streams(), func(name wire.StreamName) bool { return name == wire.LogStream })
}

// Clearing returns what each node must do, once the leader has deleted what the erasures name.
func (s *Store) Clearing(ctx context.Context, erasures []Erasure) (Clearing, error) {
	clearing := Clearing{Erasures: erasures, Sizes: map[wire.StreamName]Size{}}
	for _, name := range erasable() {
		state, err := s.Stream(name).State(ctx)
		if err != nil {
			return clearing, err
		}
		clearing.Sizes[name] = Size{state.LastSeq, state.Msgs}
	}
	return clearing, nil
}

// Config returns how the store was opened.
func (s *Store) Config() Config { return s.config }

// clearedFile has the id of the last erased execution that is off this node's disk. It lies among the
// streams' files, so that it never outlasts them.
func (c Config) clearedFile() string { return filepath.Join(c.streamsDir(), "erased") }

// Uncleared returns the erasures that this node has yet to finish.
func (c Config) Uncleared(erasures []Erasure) []Erasure {
	last, _ := os.ReadFile(c.clearedFile()) // Without it all are done again, which does no harm.
	return erasures[1+slices.IndexFunc(erasures, func(e Erasure) bool { return e.ID == string(last) }):]
}

// Clear takes what was erased off this node's disk. It can be repeated after a crash.
func (c Config) Clear(ctx context.Context, clearing Clearing) error {
	uncleared := c.Uncleared(clearing.Erasures)
	if len(uncleared) == 0 {
		return nil
	}
	for _, name := range erasable() {
		if err := c.awaitSize(ctx, name, clearing.Sizes[name]); err != nil {
			return err
		}
	}
	for _, erasure := range uncleared {
		if err := c.removeOutput(erasure); err != nil {
			return err
		}
	}
	for _, name := range erasable() {
		if err := c.Broker.Scrub(StreamName(name)); err != nil {
			return err
		}
	}
	return renameio.WriteFile(c.clearedFile(), []byte(uncleared[len(uncleared)-1].ID), 0o600)
}

// awaitSize waits until this node's copy of a stream has had the leader's writes and deletes, which come in order.
func (c Config) awaitSize(ctx context.Context, name wire.StreamName, want Size) error {
	ctx, cancel := context.WithTimeout(ctx, clusterTimeout)
	defer cancel()
	for {
		last, messages, err := c.Broker.Size(StreamName(name))
		if err != nil || last > want.Last || last == want.Last && (messages <= want.Messages || name == wire.OutputStream) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("its copy of the stream %s is behind", name)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// lateFrames is how many of others' frames are passed, after an execution's last, in search of one
// that was stored too late to count.
const lateFrames = 64

func (c Config) removeOutput(erasure Erasure) error {
	at, passed := erasure.Output, 0
	if at == nil {
		return nil
	}
	return c.Broker.Remove(StreamName(wire.OutputStream), output.Subject(at.Lane), at.After, func(seq uint64, data []byte) (remove, more bool) {
		f, err := frame.Parse(data)
		remove = err == nil && f.ID() == erasure.ID
		if !remove && seq > at.Last {
			passed++
		}
		return remove, passed < lateFrames
	})
}

// DeleteInputs deletes what SaveInputs stored, if it is still there.
func (p *Private) DeleteInputs(ctx context.Context, name string) error {
	defer p.saved.Purge() // The next command with these inputs must store them again.
	msg, err := p.stream.Last(ctx, inputsSubject+name)
	if err != nil || msg == nil {
		return err
	}
	return p.stream.DeleteMsg(ctx, msg.Sequence)
}
