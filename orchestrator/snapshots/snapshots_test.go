package snapshots_test

import (
	"slices"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core/coretest"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/snapshots"
	"github.com/runclerk/runclerk/orchestrator/store"
)

var alice = access.Caller{Principal: "alice", Actor: "alice", Role: events.Agent}

// A neighbour plays the parts around the service: everyone has a token, no worker has work, and no review pins anything.
type neighbour struct{}

func (neighbour) HasToken(string) bool     { return true }
func (neighbour) WorksOn(_, _ string) bool { return false }
func (neighbour) Pinned(string) []string   { return nil }

func newService(rig *coretest.Rig) *snapshots.Service {
	return snapshots.New(snapshots.Config{
		Core: rig.Core, Store: rig.Store, Tokens: neighbour{}, Workers: neighbour{}, Reviews: neighbour{}, Trusts: rig.Trusts, Quota: 1 << 30, Retention: time.Hour,
	})
}

// push sends a snapshot of one file as the project shop, from a checkout of a repository.
func push(t *testing.T, svc *snapshots.Service, repository string) (wire.Source, error) {
	content := []byte(repository)
	top := tree.FormatFolder([]tree.Entry{{Name: "file", Kind: tree.File, Size: int64(len(content)), Blobs: []wire.Digest{tree.SumBlob(content)}}})
	source := wire.Source{Project: "shop", Snapshot: tree.SumBlob(top).String(), Naming: &wire.Naming{Origin: events.Origin{Host: "git.example", Path: repository}}}
	if _, err := svc.Upload(t.Context(), alice, wire.Upload{Project: "shop", Pack: tree.Pack([][]byte{top, content})}); err != nil {
		return source, err
	}
	source, err := svc.Locate(t.Context(), alice, source)
	if err != nil {
		return source, err
	}
	return source, svc.RecordPush(alice, source, false)
}

func TestANameKeepsItsRepositoryAndItsPushAcrossTerms(t *testing.T) {
	rig := coretest.Start(t)
	pushed, err := push(t, newService(rig), "ours/shop")
	rig.Must(err)
	rig.Restart()
	svc := newService(rig)
	other, err := push(t, svc, "theirs/shop")
	rig.WantCode(err, wire.NoProject)
	if found, err := svc.Locate(t.Context(), alice, wire.Source{}); err != nil || found.Snapshot != pushed.Snapshot {
		t.Errorf("the only project stands for %q, %v", found.Snapshot, err)
	}
	_, err = svc.TakeName(t.Context(), alice, other)
	rig.Must(err)
	_, err = push(t, svc, "theirs/shop")
	rig.Must(err)
}

func TestAPushedSnapshotIsPrunedOnlyOnRequest(t *testing.T) {
	rig := coretest.Start(t)
	svc := newService(rig)
	_, err := push(t, svc, "ours/shop")
	rig.Must(err)
	for _, ask := range []wire.Prune{{}, {Pushed: true}} {
		_, err = svc.Prune(t.Context(), alice, ask)
		rig.Must(err)
		if _, err := svc.Locate(t.Context(), alice, wire.Source{Project: "shop"}); (err != nil) != ask.Pushed {
			t.Errorf("after %+v, using it gives %v", ask, err)
		}
	}
}

func TestACallerReachesOnlyItsOwnProjectsFiles(t *testing.T) {
	rig := coretest.Start(t)
	svc := newService(rig)
	for _, c := range []access.Caller{{Role: events.Agent, Projects: []string{"bank"}}, {Role: events.Worker}} {
		_, err := svc.Fetch(t.Context(), c, wire.Fetch{Project: "shop"})
		rig.WantCode(err, wire.Forbidden)
	}
	_, err := svc.Locate(t.Context(), alice, wire.Source{Dir: "/srv/shop"})
	rig.WantCode(err, wire.Forbidden)
}

func TestWhatATaskChangedIsKeptUntilItsExecutionIsOver(t *testing.T) {
	rig := coretest.Start(t)
	svc, instance := newService(rig), wire.Instance(wire.Local, "one")
	_, err := rig.Core.Claim(instance, wire.Claim{Worker: "here", Instance: "one", Slots: 1})
	rig.Must(err)
	id, root := rig.Request("alice", events.Requested{}), tree.SumBlob([]byte("changes"))
	wantPinned := func(want bool) {
		t.Helper()
		roots, err := svc.Payer(t.Context(), "alice").Pinned(coretest.Project)
		if err != nil || slices.Contains(roots, root) != want {
			t.Errorf("the pins are %v, %v", roots, err)
		}
	}
	for _, sender := range []access.Caller{alice, {Principal: wire.Local}} {
		_, err := svc.Offer(t.Context(), sender, wire.Offer{Project: coretest.Project, Execution: id, Root: root})
		rig.Must(err)
		wantPinned(sender.Local()) // Only its worker speaks for it.
	}
	rig.Must(rig.Core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error {
		return s.Finish(now, instance, id, &events.Finished{Status: events.Succeeded})
	}))
	wantPinned(false)
}
