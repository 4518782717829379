package schedule_test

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
	s, err := schedule.New(0, nil, epoch)
	must(err)
	token := wire.NewToken{Identity: wire.Identity{Name: "bob", Role: events.Reviewer}, SHA256: "token"}
	must(s.CreateToken(epoch, "admin", token))
	must(s.SignIn(epoch, "bob", "desk"))
	must(s.SignIn(epoch, "bob", "phone"))
	s.SignOut(epoch, "phone")
	s, err = schedule.New(4, s.Take(), epoch) // All of it is in the log.
	must(err)
	want := func(good bool, after time.Duration, sha256 string) {
		t.Helper()
		if _, got := s.IdentifySignIn(epoch.Add(after), sha256); got != good {
			t.Errorf("after %s, %s is good: %t", after, sha256, got)
		}
	}
	want(true, 12*time.Hour-time.Second, "desk")
	want(false, 12*time.Hour, "desk")
	want(false, 0, "phone")
	want(false, 0, "token")

	must(s.RevokeToken(epoch, "admin", "bob"))
	must(s.CreateToken(epoch, "admin", token))
	want(false, 0, "desk")

	for i := range 200 {
		must(s.SignIn(epoch, "bob", fmt.Sprint(i)))
		s.SignOut(epoch, fmt.Sprint(i))
	}
	if err := s.SignIn(epoch, "bob", "too many"); !wire.Is(err, wire.LimitExceeded) {
		t.Errorf("past the limit: %v", err)
	}
	must(s.SignIn(epoch.Add(12*time.Hour), "bob", "next day"))
}
