// Package blobs keeps snapshots in the BLOBS stream. Each project's are apart from every other's,
// so knowing a digest gives no access, and an offer reveals nothing of another project.
// It does not know who may use a project.
//
// A message is either a pack or a use. A pack holds many blobs, as it was uploaded, so a thousand small files cost one
// fsync. A use records when a snapshot was last needed. A project's index is built from these messages when it is first
// accessed. Each message is charged to an actor, who has a quota.
package blobs

import (
	"context"
	"encoding/binary"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

const subjectRoot = string(wire.BlobStream) + "."

// A Store is the BLOBS stream.
type Store struct {
	stream *stream.Stream
	packs  *lru.Cache[uint64, [][]byte] // unpacked, by sequence number

	loading sync.Mutex
	loaded  bool // whether accounts has been read from the stream

	mu       sync.Mutex
	projects map[string]*Set
	accounts map[string]*account // by actor
}

// Open returns the store, and creates an empty one if there is none.
func Open(ctx context.Context, js jetstream.JetStream, replicas int) (*Store, error) {
	s, err := stream.Open(ctx, js, jetstream.StreamConfig{Name: "BLOBS", Subjects: []string{subjectRoot + ">"}, Replicas: replicas, Duplicates: time.Second})
	if err != nil {
		return nil, err
	}
	packs, err := lru.New[uint64, [][]byte](24)
	return &Store{stream: s, packs: packs, projects: map[string]*Set{}, accounts: map[string]*account{}}, err
}

// Stream returns the stream itself, for copying it whole.
func (s *Store) Stream() *stream.Stream { return s.stream }

// Project returns one project's blobs.
func (s *Store) Project(name string) *Set {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.projects[name] == nil {
		s.projects[name] = &Set{store: s, name: name, held: map[wire.Digest]int{}}
	}
	return s.projects[name]
}

// A Set is one project's blobs. It is safe for concurrent use.
type Set struct {
	store *Store
	name  string

	mu    sync.Mutex
	index map[wire.Digest]place // nil until it is loaded
	packs map[uint64]message    // by sequence number
	uses  map[useKey]use
	whole map[wire.Digest]total // the folders whose every blob is known to be there
	held  map[wire.Digest]int   // how many requests are using each snapshot
	last  uint64                // it knows every message of the project up to this one
	// unsure is set once an append has failed. One that timed out may be stored all the same.
	unsure bool
}

// A message describes one stored pack or use.
type message struct {
	label
	seq uint64
	at  time.Time
}

// A place is where a blob is.
type place struct {
	pack        uint64
	index, size int32
}

// A use is stored as the snapshot's digest, then Unix milliseconds in 8 big-endian bytes.
type use struct {
	message
	last time.Time // when the snapshot was last wanted, which is not stored each time
}

// A useKey identifies one actor's use of one snapshot.
type useKey struct {
	root  wire.Digest
	actor string
}

// lock takes the project's lock, unless the index cannot be loaded.
func (p *Set) lock(ctx context.Context) error {
	p.mu.Lock()
	if p.index != nil {
		return nil
	}
	if err := p.load(ctx); err != nil {
		p.index = nil
		p.mu.Unlock()
		return err
	}
	return nil
}

func (p *Set) load(ctx context.Context) error {
	p.index, p.packs, p.uses, p.whole = map[wire.Digest]place{}, map[uint64]message{}, map[useKey]use{}, map[wire.Digest]total{}
	if err := p.store.loadAccounts(ctx); err != nil {
		return err
	}
	state, err := p.store.stream.State(ctx)
	if err != nil {
		return err
	}
	p.last = 0
	return p.readUpTo(ctx, state.LastSeq, func(label) {})
}

// readUpTo adds the messages that the set does not know yet, and calls found for each.
func (p *Set) readUpTo(ctx context.Context, last uint64, found func(label)) error {
	for msg, err := range p.store.stream.Range(ctx, projectSubject(p.name)+".*", p.last, last) {
		if err != nil {
			return err
		}
		m := message{parseLabel(msg.Subject), msg.Sequence, msg.Time}
		p.last = m.seq
		found(m.label)
		if root := len(wire.Digest{}); m.kind == useKind && len(msg.Data) == root+8 {
			m.at = time.UnixMilli(int64(binary.BigEndian.Uint64(msg.Data[root:])))
			p.uses[useKey{wire.Digest(msg.Data), m.actor}] = use{m, m.at}
			continue
		}
		blobs, _ := tree.Unpack(msg.Data) // A damaged pack's blobs count as missing, and are sent again.
		p.add(m, blobs, sums(blobs))
	}
	return nil
}

// append stores a message. After a failure it also charges for whatever was stored with no
// acknowledgement, which would otherwise escape the quota and never be collected.
func (p *Set) append(ctx context.Context, l label, data []byte) (seq uint64, err error) {
	seq, err = p.store.stream.Append(ctx, l.subject(), data)
	if err == nil && p.unsure {
		err = p.readUpTo(ctx, seq-1, func(stray label) { p.store.charge(stray, 1) })
	}
	p.unsure = err != nil
	if err == nil {
		p.last = seq
	}
	return seq, err
}

func sums(blobs [][]byte) []wire.Digest {
	digests := make([]wire.Digest, len(blobs))
	for i, blob := range blobs {
		digests[i] = tree.SumBlob(blob)
	}
	return digests
}

func (p *Set) add(pack message, blobs [][]byte, digests []wire.Digest) {
	p.packs[pack.seq] = pack
	for i, d := range digests {
		// A copy must not take the place of the first, which others may be relying on.
		if _, known := p.index[d]; !known {
			p.index[d] = place{pack.seq, int32(i), int32(len(blobs[i]))}
		}
	}
}

// Upload stores a pack. It computes each blob's digest itself, so that a sender cannot pass one blob off as another.
func (p *Set) Upload(ctx context.Context, payer Payer, pack []byte) (err error) {
	blobs, err := tree.Unpack(pack)
	if err != nil {
		return err
	}
	digests := sums(blobs)
	l := newLabel(p.name, packKind, payer.Actor, len(pack))
	if err := p.store.admit(ctx, payer, l); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			p.store.charge(l, -1)
		}
	}()
	if err := p.lock(ctx); err != nil {
		return err
	}
	defer p.mu.Unlock()
	seq, err := p.append(ctx, l, pack)
	if err == nil {
		p.add(message{l, seq, time.Now()}, blobs, digests)
		p.store.keep(seq, blobs)
	}
	return err
}

// keep caches a pack, unless it is unusually large. That bounds the cache's memory.
func (s *Store) keep(seq uint64, blobs [][]byte) {
	size := 0
	for _, blob := range blobs {
		size += len(blob)
	}
	if size <= 3*tree.PackBytes {
		s.packs.Add(seq, blobs)
	}
}

// Fetch implements [tree.Source].
func (p *Set) Fetch(ctx context.Context, digests []wire.Digest) (blobs [][]byte, err error) {
	if err := p.lock(ctx); err != nil {
		return nil, err
	}
	defer p.mu.Unlock()
	size := 0
	for _, d := range digests[:min(len(digests), tree.MaxPackBlobs)] {
		blob, err := p.read(ctx, d)
		if err != nil {
			return nil, err
		}
		blobs, size = append(blobs, blob), size+len(blob)
		if size >= 2*tree.PackBytes {
			break
		}
	}
	return blobs, nil
}

func (p *Set) read(ctx context.Context, d wire.Digest) ([]byte, error) {
	at, known := p.index[d]
	if !known {
		return nil, errCollected
	}
	blobs, ok := p.store.packs.Get(at.pack)
	if !ok {
		msg, err := p.store.stream.Next(ctx, p.packs[at.pack].subject(), at.pack)
		if err != nil {
			return nil, err
		}
		if msg != nil && msg.Sequence == at.pack {
			blobs, _ = tree.Unpack(msg.Data) // A damaged pack has no blobs.
		}
		if int(at.index) >= len(blobs) {
			p.forget(map[uint64]bool{at.pack: true})
			return nil, errCollected
		}
		p.store.keep(at.pack, blobs)
	}
	return blobs[at.index], nil
}

var errCollected = wire.Errorf(wire.NotFound, "the server no longer has those files: run the task afresh from a checkout, or push again")

// forget takes the blobs of some packs out of the index.
func (p *Set) forget(packs map[uint64]bool) {
	for d, at := range p.index {
		if packs[at.pack] {
			delete(p.index, d)
		}
	}
	clear(p.whole)
}
