package retention_test

import (
	"errors"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/orchestrator/core/coretest"
	"github.com/runclerk/runclerk/orchestrator/retention"
	"github.com/runclerk/runclerk/orchestrator/store"
)

var errNoRoom = errors.New("the log has no room")

type fullLog struct{}

func (fullLog) Record(store.Write, string, string, events.Data) error { return errNoRoom }

func TestOutputIsRemovedOnlyOnceTheLogSaysSo(t *testing.T) {
	const frames, size, budget = 10, 10 << 10, 50 << 10
	rig, id := coretest.Start(t), events.NewID()
	for i := range int64(frames) {
		_, err := rig.Store.Output.Append(t.Context(), 0, frame.New(nil, id, [2]int64{i * size}).Append(frame.Stdout, time.Now(), make([]byte, size)))
		rig.Must(err)
	}
	stored := func() uint64 {
		state, err := rig.Store.Output.State(t.Context())
		rig.Must(err)
		return state.Bytes
	}
	trimmer := retention.Trimmer{Log: fullLog{}, Store: rig.Store, Budget: budget}
	err := trimmer.RunOnce(t.Context())
	if !errors.Is(err, errNoRoom) || stored() < frames*size {
		t.Errorf("with a full log, %d bytes are left: %v", stored(), err)
	}
	trimmer.Log = rig.Core
	rig.Must(trimmer.RunOnce(t.Context()))
	if left := stored(); left > budget || left < budget/2 {
		t.Errorf("%d bytes are left, with a budget of %d", left, budget)
	}
}
