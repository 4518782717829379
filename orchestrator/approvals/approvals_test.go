package approvals_test

import (
	"slices"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/approvals"
	"github.com/runclerk/runclerk/orchestrator/core/coretest"
	"github.com/runclerk/runclerk/orchestrator/queries"
	"github.com/runclerk/runclerk/orchestrator/store"
)

func TestNobodyApprovesTheirOwnRequestOrOneThatIsOver(t *testing.T) {
	rig := coretest.Start(t)
	svc := approvals.New(approvals.Config{
		Core: rig.Core, Store: rig.Store, Bases: approvals.NewBases(rig.Core), Queries: queries.New(queries.Config{Core: rig.Core, Store: rig.Store}),
	})
	inputs, err := rig.Store.Private.SaveInputs(t.Context(), wire.Inputs{})
	rig.Must(err)
	request := events.Requested{Kind: events.KindInstall, Inputs: inputs, Approval: &events.Approval{Expires: time.Now().Add(time.Hour)}}
	first, second := rig.Request("alice", request), rig.Request("alice", request)

	_, err = svc.Approve(t.Context(), access.Caller{Actor: "alice"}, wire.Approve{ID: first})
	rig.WantCode(err, wire.Forbidden)
	bob := access.Caller{Actor: "bob"}
	if view, err := svc.Approve(t.Context(), bob, wire.Approve{ID: first}); err != nil || view.Execution.Status != events.Queued {
		t.Errorf("once approved it is %s, %v", view.Execution.Status, err)
	}
	_, err = svc.Reject(t.Context(), bob, wire.Look{ID: second})
	rig.Must(err)
	_, err = svc.Approve(t.Context(), bob, wire.Approve{ID: second})
	rig.WantCode(err, wire.Conflict)
}

func TestABaseOutlastsATermAndEndsWithTrust(t *testing.T) {
	rig := coretest.Start(t)
	rig.Must(rig.Core.Record(store.Command, "bob", "shop", &events.Reviewed{Snapshot: "old", Shown: "old"}))
	rig.Must(rig.Core.Record(store.Command, "bob", "shop", &events.Reviewed{Snapshot: "approved", Shown: "shown"}))
	rig.Restart()
	bases := approvals.NewBases(rig.Core)
	if got := bases.Pinned("shop"); !slices.Equal(got, []string{"approved", "shown"}) {
		t.Errorf("after a restart it pins %q", got)
	}
	rig.Must(rig.Core.Record(store.Command, "bob", "shop", &events.Untrusted{}))
	if got := bases.Pinned("shop"); got != nil {
		t.Errorf("without trust it pins %q", got)
	}
}
