package access_test

import (
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core/coretest"
)

var admin = access.Caller{Principal: wire.Local, Actor: "owner", Role: events.Admin}

func newService(rig *coretest.Rig) *access.Service {
	return access.New(access.Config{Core: rig.Core, Owner: "owner", RequestsPerSecond: 2, Revoked: func() error { return nil }})
}

func token(name string, role events.Access, projects ...string) wire.NewToken {
	return wire.NewToken{Identity: wire.Identity{Name: name, Role: role, Projects: projects}, SHA256: events.Hash([]byte(name))}
}

func enter(svc *access.Service, principal string, now time.Time) (c access.Caller, err error) {
	svc.Core.Receive(func(time.Time) { c, _, err = svc.Enter(principal, now) })
	return c, err
}

func TestATokenOutlastsATermAndItsRevocationRejectsWhatWaits(t *testing.T) {
	rig := coretest.Start(t)
	_, err := newService(rig).CreateToken(t.Context(), admin, token("alice", events.Agent, "shop"))
	rig.Must(err)
	hers, his := rig.Request("alice", events.Requested{}), rig.Request("bob", events.Requested{})

	rig.Restart()
	svc := newService(rig)
	c, err := enter(svc, "alice", time.Now())
	if err != nil || c.Role != events.Agent || !c.Sees("shop") || c.Sees("bank") {
		t.Fatalf("after a restart alice is %+v, %v", c, err)
	}
	_, err = svc.RevokeToken(t.Context(), admin, "alice")
	rig.Must(err)
	_, err = enter(svc, "alice", time.Now())
	rig.WantCode(err, wire.Unauthorized)
	if a, b := rig.Execution(hers).Status, rig.Execution(his).Status; a != events.Rejected || b != events.Queued {
		t.Errorf("her execution is %s, and his is %s", a, b)
	}
}

func TestATokenThatWouldMisleadIsRefused(t *testing.T) {
	rig := coretest.Start(t)
	svc := newService(rig)
	for _, bad := range []wire.NewToken{
		token("a.b", events.Agent), token("owner", events.Agent), token(wire.Node, events.Agent), token("root", "root"), token("boss", events.Admin, "shop"),
	} {
		_, err := svc.CreateToken(t.Context(), admin, bad)
		rig.WantCode(err, wire.InvalidRequest)
	}
}

func TestEachTokenHasItsOwnRate(t *testing.T) {
	rig := coretest.Start(t)
	svc, now := newService(rig), time.Now()
	for _, name := range []string{"alice", "bob"} {
		_, err := svc.CreateToken(t.Context(), admin, token(name, events.Agent))
		rig.Must(err)
		for range 4 { // two seconds' worth
			_, err = enter(svc, name, now)
			rig.Must(err)
		}
		_, err = enter(svc, name, now)
		rig.WantCode(err, wire.RateLimited)
	}
	_, err := enter(svc, "alice", now.Add(time.Second))
	rig.Must(err)
}

func TestOnlyAReviewerOfEveryProjectAudits(t *testing.T) {
	if err := access.Auditors.Check(access.Caller{Role: events.Reviewer}, "verifying"); err != nil {
		t.Error(err)
	}
	for _, c := range []access.Caller{{Role: events.Reviewer, Projects: []string{"shop"}}, {Role: events.Agent}, {Role: events.Worker}} {
		if err := access.Auditors.Check(c, "verifying"); !wire.Is(err, wire.Forbidden) {
			t.Errorf("%+v gets %v", c, err)
		}
	}
}
