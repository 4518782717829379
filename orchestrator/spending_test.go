package orchestrator

import (
	"testing"
	"time"

	"github.com/runclerk/runclerk/events/disk"
	"github.com/runclerk/runclerk/events/wire"
)

func TestAnActorsDayOfWritesIsLimitedAndOthersAreNot(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	for name, large := range map[string]cost{"the log": {log: disk.Share(dir, 0)}, "inputs": {inputs: maxInputBytes}} {
		var s spending
		small := cost{log: executionBytes, inputs: 1}
		if err := s.spend(dir, "alice", small, now); err != nil {
			t.Fatal(err)
		}
		if err := s.spend(dir, "alice", large, now); !wire.Is(err, wire.LimitExceeded) {
			t.Errorf("%s: got %v", name, err)
		}
		s.actors["alice"] = large
		if s.spend(dir, "alice", small, now) == nil || s.spend(dir, "bob", small, now) != nil || s.spend(dir, "alice", small, now.Add(spendingPeriod)) != nil {
			t.Errorf("%s: alice's limit should hold for her alone, and for one day", name)
		}
	}
}
