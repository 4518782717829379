package workers

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
)

func TestTheRecorderKeepsAllOrElseBothEnds(t *testing.T) {
	for seed, limit := range []int64{0, 1, 7, 1000, 100_000, 2 << 20, 100 << 20} {
		var written, stored [2][]byte
		r := newRecorder(events.NewID(), limit, func(data []byte) error {
			f, err := frame.Parse(data)
			if err != nil || len(f) > frame.MaxBytes || f.Start() != [2]int64{int64(len(stored[0])), int64(len(stored[1]))} {
				return errors.New("a frame is malformed, or does not continue the last")
			}
			for chunk := range f.Chunks() {
				stored[chunk.Stream] = append(stored[chunk.Stream], chunk.Data...)
			}
			return nil
		})
		var writers sync.WaitGroup
		for stream := range written {
			writers.Go(func() {
				random := rand.NewChaCha8([32]byte{byte(seed), byte(stream)})
				written[stream] = make([]byte, 3<<20)
				_, _ = random.Read(written[stream])
				for rest := written[stream]; len(rest) > 0; {
					n, _ := r.Writer(stream).Write(rest[:min(len(rest), 1<<(random.Uint64()%21))])
					rest = rest[n:]
				}
			})
		}
		writers.Wait()
		sums, err := r.Close()
		if total := sums[0].Bytes + sums[1].Bytes; err != nil || limit > 0 && total > limit || (limit == 0 || limit > 10<<20) && total != 6<<20 {
			t.Fatalf("limit %d: stored %d bytes: %v", limit, total, err)
		}
		for stream, s := range sums {
			want := slices.Concat(written[stream][:s.DroppedAt], written[stream][s.DroppedAt+s.Dropped:])
			if !bytes.Equal(stored[stream], want) || s.Bytes != int64(len(want)) || s.Bytes > 0 && s.SHA256 != events.Hash(want) ||
				s.Bytes-s.DroppedAt < min(limit/4, tailBytes) {
				t.Errorf("limit %d: %+v does not describe the %d bytes stored", limit, s, len(stored[stream]))
			}
		}
	}
}

func TestTheRecorderJoinsWhatComesWhileAFrameIsInFlight(t *testing.T) {
	sending, release := make(chan struct{}, 100), make(chan struct{})
	r := newRecorder(events.NewID(), 0, func([]byte) error {
		sending <- struct{}{}
		<-release
		return nil
	})
	_, _ = r.Writer(frame.Stdout).Write([]byte("at once\n"))
	<-sending
	for range 50 {
		_, _ = r.Writer(frame.Stdout).Write([]byte("later\n"))
	}
	close(release)
	if _, err := r.Close(); err != nil || len(sending) != 1 {
		t.Errorf("%d more frames: %v", len(sending), err)
	}
}

func TestAFailedStoreBlocksNoWriter(t *testing.T) {
	failure := errors.New("the store is gone")
	r := newRecorder(events.NewID(), 0, func([]byte) error { return failure })
	n, writeErr := r.Writer(frame.Stdout).Write(make([]byte, 8*frame.MaxBytes))
	if _, err := r.Close(); n != 8*frame.MaxBytes || writeErr != nil || !errors.Is(err, failure) {
		t.Errorf("wrote %d bytes: %v, and then %v", n, writeErr, err)
	}
}
