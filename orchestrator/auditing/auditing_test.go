package auditing_test

import (
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/auditing"
	"github.com/runclerk/runclerk/orchestrator/core/coretest"
	"github.com/runclerk/runclerk/orchestrator/store"
)

func TestSealingAddsAnEventOnlyIfTheLogHasMoved(t *testing.T) {
	rig := coretest.Start(t)
	svc := auditing.New(auditing.Config{Log: rig.Core, Store: rig.Store})
	seal := func() uint64 {
		bounds, err := svc.Seal(t.Context(), access.Caller{Actor: "admin"}, wire.None{})
		rig.Must(err)
		return bounds.Events
	}
	first, again := seal(), seal()
	rig.Must(rig.Core.Record(store.Command, "admin", "shop", &events.Trusted{}))
	if later := seal(); again != first || later != first+2 {
		t.Errorf("the seals are the events %d, %d and %d", first, again, later)
	}
}

func TestOnlyAnAdminDumpsMoreThanAVerificationNeeds(t *testing.T) {
	rig := coretest.Start(t)
	svc := auditing.New(auditing.Config{Log: rig.Core, Store: rig.Store})
	for _, name := range wire.Streams() {
		_, err := svc.Dump(t.Context(), access.Caller{Role: events.Reviewer}, wire.Dump{Stream: name})
		if open := name == wire.LogStream || name == wire.OutputStream || name == wire.TextStream; wire.Is(err, wire.Forbidden) == open {
			t.Errorf("a reviewer's dump of %s gives %v", name, err)
		}
	}
}
