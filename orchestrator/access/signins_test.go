package access

import (
	"fmt"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/schedule"
)

func TestASignInEndsByItselfAndWithItsToken(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	epoch := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	var s *schedule.State
	var ins signIns
	restart := func(log []events.Event) {
		var err error
		s, err = schedule.New(uint64(len(log)), log, epoch)
		must(err)
		ins = signIns{tokens: tokens{}, byToken: map[string][]*signIn{}}
		s.Attach(ins.tokens, log)
		s.Attach(ins, log)
	}
	restart(nil)
	token := wire.NewToken{Identity: wire.Identity{Name: "bob", Role: events.Reviewer}, SHA256: "token"}
	must(ins.tokens.create(s, epoch, "admin", token))
	must(ins.begin(s, epoch, "bob", "desk"))
	must(ins.begin(s, epoch, "bob", "phone"))
	must(ins.end(s, epoch, "phone"))
	restart(s.Take()) // All of it is in the log.
	want := func(good bool, after time.Duration, sha256 string) {
		t.Helper()
		if _, got := ins.identify(epoch.Add(after), sha256); got != good {
			t.Errorf("after %s, %s is good: %t", after, sha256, got)
		}
	}
	want(true, 12*time.Hour-time.Second, "desk")
	want(false, 12*time.Hour, "desk")
	want(false, 0, "phone")
	want(false, 0, "token")

	must(ins.tokens.revoke(s, epoch, "admin", "bob"))
	must(ins.tokens.create(s, epoch, "admin", token))
	want(false, 0, "desk")

	for i := range 200 {
		must(ins.begin(s, epoch, "bob", fmt.Sprint(i)))
		must(ins.end(s, epoch, fmt.Sprint(i)))
	}
	if err := ins.begin(s, epoch, "bob", "too many"); !wire.Is(err, wire.LimitExceeded) {
		t.Errorf("past the limit: %v", err)
	}
	must(ins.begin(s, epoch.Add(12*time.Hour), "bob", "next day"))
}
