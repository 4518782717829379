package machine

import (
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/denial"
)

func TestOnlyALocalSourceOpensAFolder(t *testing.T) {
	for _, c := range []struct {
		remote  bool
		project string
		refusal string
	}{
		{false, "", ""},
		{false, "shop", "needs a snapshot"},
		{true, "", "takes only snapshots"},
		{true, "shop", "needs a snapshot"},
	} {
		m := &Machine{Config: Config{RemoteOnly: c.remote}}
		folder, err := m.openFolder(wire.Source{Dir: t.TempDir(), Project: c.project})
		if c.refusal == "" {
			if err != nil || !folder.needsGuard() {
				t.Errorf("%+v: got %v, %v, want a guarded folder", c, folder, err)
			}
		} else if !wire.Is(err, wire.Forbidden) || !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestADenialProposesTheGrantInItsKindsTable(t *testing.T) {
	for name, want := range map[events.Kind]string{
		events.KindTask:    "[tasks.node]\nnetwork = [\"*\", \"localhost:9\"]",
		events.KindInstall: "[install]\nnetwork = [\"localhost:9\"]",
	} {
		scene := denial.Scene{
			Requested:   &events.Requested{Kind: name, Task: "node", Grants: events.Grants{Network: []string{"*"}}},
			GrantSource: kindOf(name).grantSource,
			IsRegistry:  func(wire.Destination) bool { return false },
		}
		got := scene.Explain(&events.Finished{Hosts: []events.Host{{Address: "localhost:9"}}}, "")
		if len(got) != 1 || got[0].Grant != want {
			t.Errorf("%s: got %+v, want the grant %q", name, got, want)
		}
	}
}
