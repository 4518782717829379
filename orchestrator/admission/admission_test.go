package admission_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/admission"
	"github.com/runclerk/runclerk/orchestrator/core/coretest"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/orchestrator/projects"
	"github.com/runclerk/runclerk/orchestrator/queries"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

var alice = access.Caller{Actor: "alice", Role: events.Agent}

// A neighbour plays the parts around the service, for a project with the tasks test and lint.
type neighbour struct {
	admission.Workers
	admission.Projects
	visit projects.Visit
}

func (n *neighbour) Open(context.Context, access.Caller, wire.Source, bool) (projects.Visit, error) {
	return n.visit, nil
}
func (*neighbour) Untrusted(projects.Visit) error                                  { return wire.Errorf(wire.Untrusted, "not trusted") }
func (*neighbour) ClaimName(*schedule.State, time.Time, string, wire.Source) error { return nil }
func (*neighbour) PingAhead(context.Context, *events.Requested) string             { return "" }
func (*neighbour) Spend(string, store.Cost) error                                  { return nil }
func (*neighbour) Refused(wire.Code)                                               {}

func start(t *testing.T) (*coretest.Rig, *admission.Service, *neighbour) {
	rig := coretest.Start(t)
	rig.Must(rig.Core.Record(store.Command, "admin", coretest.Project, &events.Trusted{}))
	config := &wire.ProjectConfig{Project: coretest.Project, Root: "/shop", Catalog: wire.Catalog{Tasks: []wire.Task{
		{Runner: "just", Name: "test", Exposure: wire.Marked}, {Runner: "just", Name: "lint", Exposure: wire.Marked},
	}}}
	file := new(policy.File)
	n := &neighbour{visit: projects.Visit{
		ProjectConfig: config, PolicyFile: file, Policy: policy.New(&config.Catalog, file, policy.AgentOnly), TrustSeq: rig.Store.History.Position().Seq,
	}}
	return rig, admission.New(admission.Config{
		Core: rig.Core, Store: rig.Store, Projects: n, Names: n, Workers: n, Spending: n, Observer: n,
		Queries: queries.New(queries.Config{Core: rig.Core, Store: rig.Store}),
	}), n
}

func run(task, key string) wire.Run {
	return wire.Run{Submission: wire.Submission{ID: events.NewID(), Key: key}, Task: task}
}

func TestACommandIsAdmittedOnceHoweverItIsRepeated(t *testing.T) {
	rig, svc, _ := start(t)
	before, first := rig.Store.History.Position().Seq, run("test", "nightly")
	var senders sync.WaitGroup
	for range 8 {
		senders.Go(func() {
			if _, err := svc.Run(t.Context(), alice, first); err != nil {
				t.Error(err)
			}
		})
	}
	senders.Wait()
	view, err := svc.Run(t.Context(), alice, run("test", "nightly"))
	rig.Must(err)
	if added := rig.Store.History.Position().Seq - before; added != 1 || view.Execution.ID != first.ID {
		t.Errorf("the log grew by %d events, and the key stands for %s instead of %s", added, view.Execution.ID, first.ID)
	}
	_, err = svc.Run(t.Context(), alice, run("lint", "nightly"))
	rig.WantCode(err, wire.Conflict)
	_, err = svc.Run(t.Context(), access.Caller{Actor: "bob"}, first)
	rig.WantCode(err, wire.Conflict)
}

func TestAnUntrustedProjectGetsARecordedRefusalAndNoExecution(t *testing.T) {
	rig, svc, n := start(t)
	n.visit.TrustSeq = 0
	cmd := run("test", "")
	_, err := svc.Run(t.Context(), alice, cmd)
	rig.WantCode(err, wire.Untrusted)
	page, err := rig.Store.History.Notices(t.Context(), wire.Filter{Types: []events.Type{events.TypeRefused}, Limit: 10}, nil)
	rig.Must(err)
	if status := rig.Execution(cmd.ID).Status; len(page.Lines) != 1 || status != "" {
		t.Errorf("the log has %d refusals, and the execution is %q", len(page.Lines), status)
	}
}

func TestOnlyAReviewerCancelsForAnother(t *testing.T) {
	rig, svc, _ := start(t)
	look := wire.Look{ID: rig.Request("bob", events.Requested{})}
	_, err := svc.Cancel(t.Context(), alice, look)
	rig.WantCode(err, wire.Forbidden)
	view, err := svc.Cancel(t.Context(), access.Caller{Actor: "carol", Role: events.Reviewer}, look)
	if err != nil || view.Execution.Status != events.Cancelled {
		t.Errorf("it is %s, %v", view.Execution.Status, err)
	}
}
