package projects_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core/coretest"
	"github.com/runclerk/runclerk/orchestrator/projects"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

var (
	owner  = access.Caller{Principal: wire.Local, Actor: "owner"}
	folder = wire.Source{Dir: "/shop"}
)

// A neighbour plays the parts around the service, for a folder with one justfile.
type neighbour struct {
	projects.Snapshots
	justfile  string
	evaluated []string // each justfile whose code it was allowed to run
}

func (n *neighbour) Inspect(_ context.Context, question wire.Inspect) (wire.Inspection, error) {
	file := events.File{Path: "justfile", Digest: events.Hash([]byte(n.justfile))}
	config := &wire.ProjectConfig{
		Project: "/shop", Root: "/shop", Digest: events.ConfigDigest([]events.File{file}), Files: []wire.ConfigFile{{File: file, Content: []byte(n.justfile)}},
	}
	config.Evaluated = question.Trusted == config.Digest
	if config.Evaluated {
		n.evaluated = append(n.evaluated, n.justfile)
	}
	return wire.Inspection{ID: events.NewID(), Config: config}, nil
}

func (*neighbour) NarrowSessions(context.Context, wire.Source, wire.NarrowSessions) error {
	return nil
}

func (*neighbour) AskMise(context.Context, wire.AskMise) (wire.Bytes, error) { return nil, nil }

func (*neighbour) Locate(_ context.Context, _ access.Caller, source wire.Source) (wire.Source, error) {
	return source, nil
}

func (*neighbour) ClaimName(*schedule.State, time.Time, string, wire.Source) error { return nil }

func start(t *testing.T) (*coretest.Rig, *projects.Service, *neighbour) {
	rig, n := coretest.Start(t), &neighbour{justfile: "first"}
	svc, err := projects.New(projects.Config{Core: rig.Core, Store: rig.Store, Trusts: rig.Trusts, Workers: n, Snapshots: n})
	rig.Must(err)
	return rig, svc, n
}

func TestOnlyTrustedConfigIsEvaluated(t *testing.T) {
	rig, svc, n := start(t)
	wantTrusted := func(want bool) projects.Visit {
		t.Helper()
		v, err := svc.Open(t.Context(), owner, folder, false)
		rig.Must(err)
		if trusted := v.TrustSeq > 0; trusted != want || v.Evaluated != want {
			t.Fatalf("%q is trusted: %t, and evaluated: %t", n.justfile, trusted, v.Evaluated)
		}
		return v
	}
	_, err := svc.Trust(t.Context(), owner, wire.Trust{Source: folder, Config: wantTrusted(false).Digest})
	rig.Must(err)
	wantTrusted(true)

	n.justfile = "edited"
	if err := svc.Untrusted(wantTrusted(false)); !strings.Contains(err.Error(), "Files to review: justfile") {
		t.Errorf("the refusal does not name the file: %v", err)
	}
	_, err = svc.AskMise(t.Context(), owner, wire.MiseQuery{Source: folder, View: wire.ViewTasks})
	rig.WantCode(err, wire.Untrusted)

	n.justfile = "first"
	wantTrusted(true)
	_, err = svc.Untrust(t.Context(), owner, folder)
	rig.Must(err)
	wantTrusted(false)
	if want := []string{"first", "first"}; !slices.Equal(n.evaluated, want) {
		t.Errorf("the worker evaluated %q, and should have evaluated %q", n.evaluated, want)
	}
}

func TestAnEditDuringTheReviewIsNotTrusted(t *testing.T) {
	rig, svc, n := start(t)
	shown, err := svc.Review(t.Context(), owner, folder)
	rig.Must(err)
	n.justfile = "edited"
	_, err = svc.Trust(t.Context(), owner, wire.Trust{Source: folder, Config: shown.Config})
	rig.WantCode(err, wire.Conflict)
	if info, err := svc.Describe(t.Context(), owner, folder); err != nil || info.Trusted {
		t.Errorf("the project is %+v, %v", info, err)
	}
}

func TestTrustOutlastsATermAndAdmitsNothingOnceWithdrawn(t *testing.T) {
	rig := coretest.Start(t)
	record := func(data events.Data) uint64 {
		rig.Must(rig.Core.Record(store.Command, "admin", "shop", data))
		return rig.Store.History.Position().Seq
	}
	request := func(project string, trustSeq uint64) error {
		return rig.Core.Decide(store.Command, func(s *schedule.State, now time.Time) error {
			return s.Request(now, "alice", events.NewID(), &events.Requested{Project: project, TrustSeq: trustSeq}, nil)
		})
	}
	older, newer := record(&events.Trusted{Snapshot: "older"}), record(&events.Trusted{Snapshot: "newer"})
	rig.Restart()
	rig.Must(request("shop", older))
	rig.WantCode(request("bank", older), wire.Untrusted)
	if pinned := rig.Trusts.Pinned("shop"); !slices.Equal(pinned, []string{"newer"}) {
		t.Errorf("it pins %q", pinned)
	}
	record(&events.Untrusted{})
	again := record(&events.Trusted{})
	rig.WantCode(request("shop", newer), wire.Untrusted)
	rig.Must(request("shop", again))
}
