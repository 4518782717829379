package queries_test

import (
	"cmp"
	"context"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core/coretest"
	"github.com/runclerk/runclerk/orchestrator/queries"
)

func start(t *testing.T) (*coretest.Rig, *queries.Service) {
	rig := coretest.Start(t)
	return rig, queries.New(queries.Config{Core: rig.Core, Store: rig.Store, ReviewURL: "the console"})
}

func TestACallerLearnsNothingOfAnotherProject(t *testing.T) {
	rig, svc := start(t)
	id := rig.Request("alice", events.Requested{})
	if _, err := svc.Look(t.Context(), access.Caller{Projects: []string{coretest.Project}}, wire.Look{ID: id}); err != nil {
		t.Error(err)
	}
	outsider := access.Caller{Actor: "bob", Role: events.Agent, Projects: []string{"bank"}}
	_, err := svc.Look(t.Context(), outsider, wire.Look{ID: id})
	rig.WantCode(err, wire.NotFound)
	_, err = svc.Frames(t.Context(), outsider, wire.ReadFrames{ID: id})
	rig.WantCode(err, wire.NotFound)
	if page, err := svc.History(t.Context(), outsider, wire.Filter{Limit: 10}); err != nil || len(page.Records) > 0 {
		t.Errorf("the history shows %s, %v", page.Records, err)
	}
	_, err = svc.Notices(t.Context(), outsider, wire.Filter{Types: []events.Type{events.TypeTokenCreated}})
	rig.WantCode(err, wire.Forbidden)
}

func TestWhoeverAskedIsToldAtOnceThatAPersonMustApprove(t *testing.T) {
	rig, svc := start(t)
	id := rig.Request("alice", events.Requested{Approval: &events.Approval{Expires: time.Now().Add(time.Hour)}})
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	view, err := svc.LookAtNew(ctx, access.Caller{}, wire.Look{ID: id, WaitMS: time.Minute.Milliseconds()})
	rig.Must(cmp.Or(err, ctx.Err()))
	if view.Execution.Status != events.AwaitingApproval || view.ReviewURL != "the console" {
		t.Errorf("it is %s, to be reviewed at %q", view.Execution.Status, view.ReviewURL)
	}
}
