package denial

import (
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/sandbox"
)

func TestAClosedLoopbackPortMayBeTheSessionsOwnServer(t *testing.T) {
	scene := Scene{
		Requested: &events.Requested{Kind: events.KindExec}, GrantSource: GrantSource{Table: "exec"},
		View: sandbox.View{Level: events.SandboxFull}, IsRegistry: func(wire.Destination) bool { return false },
	}
	for host, own := range map[string]bool{"localhost": true, "127.0.0.1": true, "db.test": false} {
		denials := scene.Explain(&events.Finished{Status: events.Failed}, "curl: (7) Failed to connect to "+host+" port 3000")
		if len(denials) != 1 || strings.Contains(denials[0].String(), "needs no grant") != own {
			t.Errorf("%s: %v", host, denials)
		}
	}
}
