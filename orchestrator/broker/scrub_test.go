package broker_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/orchestrator/broker"
)

// A scrubbed stream is one on a real broker, with a model of what it should hold.
type scrubbed struct {
	t       *testing.T
	dir     string
	broker  *broker.Broker
	js      jetstream.JetStream
	live    map[uint64]bool
	removed []uint64
	last    uint64
}

func marker(seq uint64) []byte { return fmt.Appendf(nil, "<message %d>", seq) }

func (s *scrubbed) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scrubbed) open() {
	var err error
	s.broker, err = broker.Start(broker.Config{StoreDir: s.dir})
	s.must(err)
	conn, err := s.broker.ConnectStore()
	s.must(err)
	s.js, err = jetstream.New(conn)
	s.must(err)
	// A small limit makes JetStream use small blocks.
	_, err = s.js.CreateOrUpdateStream(s.t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}, DenyDelete: true, MaxBytes: 120_000})
	s.must(err)
}

// restart opens the store again: after a clean stop, or from its files as they are now, as after kill -9.
func (s *scrubbed) restart(crash bool) {
	if crash {
		copied := filepath.Join(s.t.TempDir(), "store")
		s.must(os.CopyFS(copied, os.DirFS(s.dir)))
		s.dir = copied
	}
	s.js.Conn().Close()
	s.broker.Close()
	s.open()
}

func (s *scrubbed) append(bytes int) {
	ack, err := s.js.Publish(s.t.Context(), "s", append(marker(s.last+1), make([]byte, bytes)...))
	s.must(err)
	if ack.Sequence != s.last+1 {
		s.t.Fatalf("message %d follows message %d", ack.Sequence, s.last)
	}
	s.last, s.live[ack.Sequence] = ack.Sequence, true
}

func (s *scrubbed) erase(pick func() bool) {
	s.must(s.broker.Remove("S", "s", 0, func(seq uint64, _ []byte) (remove, more bool) {
		if !pick() {
			return false, true
		}
		delete(s.live, seq)
		s.removed = append(s.removed, seq)
		return true, true
	}))
	s.must(s.broker.Scrub("S"))
	s.must(filepath.WalkDir(s.dir, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // A folder has none.
		for _, seq := range s.removed {
			if bytes.Contains(content, marker(seq)) {
				return fmt.Errorf("message %d is still in %s", seq, path)
			}
		}
		return nil
	}))
}

func (s *scrubbed) check(after string) {
	var found []uint64
	s.must(s.broker.Remove("S", "s", 0, func(seq uint64, data []byte) (remove, more bool) {
		if bytes.HasPrefix(data, marker(seq)) {
			found = append(found, seq)
		}
		return false, true
	}))
	if want := slices.Sorted(maps.Keys(s.live)); !slices.Equal(found, want) {
		s.t.Fatalf("after %s the stream has %v, and not %v", after, found, want)
	}
}

func TestScrubbingTakesOnlyWhatWasRemovedThroughAnyRestart(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			s := &scrubbed{t: t, dir: t.TempDir(), live: map[uint64]bool{}}
			s.open()
			defer func() { s.broker.Close() }()
			for range 12 {
				for range min(random.IntN(11), 11-len(s.live)) {
					s.append(random.IntN(10_000))
				}
				s.check("appending")
				for range 2 { // The second finds the blocks as the first has left them.
					share := random.Float64() * 0.7
					s.erase(func() bool { return random.Float64() < share })
				}
				s.check("an erasure")
				for range min(random.IntN(2), 11-len(s.live)) {
					s.append(100)
				}
				if how := random.IntN(4); how < 2 {
					s.restart(how == 0)
					s.check([]string{"a crash", "a restart"}[how])
				}
			}
		})
	}
}
