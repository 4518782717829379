package spending

import (
	"testing"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/store"
)

func TestAFloodOfCommandsIsPacedAndThenEnds(t *testing.T) {
	const size, step = 800 << 20, 1 << 20
	free, now := int64(size), time.Now()
	share := func(has int64) int64 { return (free + has) / 4 }
	s := accounts{actors: map[string]store.Spent{}}
	for day := range 100 {
		before := free
		for s.spend(share, "alice", store.Cost{Log: step}, now) == nil {
			free -= step
		}
		if taken := before - free; taken > before/8 || day < 5 && taken < before/8-step {
			t.Errorf("on day %d alice took %d bytes of %d", day, taken, before)
		}
		now = now.Add(period)
	}
	if err := s.spend(share, "bob", store.Cost{Log: step}, now); free != size/2 || err != nil {
		t.Errorf("%d bytes are left, and bob gets %v", free, err)
	}
}

func TestAnActorsInputsAreLimitedByTheDay(t *testing.T) {
	share, now := func(int64) int64 { return 1 << 30 }, time.Now()
	s := accounts{actors: map[string]store.Spent{}}
	for range 20 { // The private store drops old inputs, so they do not add up for ever.
		if err := s.spend(share, "alice", store.Cost{Inputs: maxInputBytes}, now); err != nil {
			t.Fatal(err)
		}
		if err := s.spend(share, "alice", store.Cost{Inputs: 1}, now); !wire.Is(err, wire.LimitExceeded) {
			t.Fatalf("got %v", err)
		}
		now = now.Add(period)
	}
}
