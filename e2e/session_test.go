package e2e

import (
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

func TestAnAgentRunsTasksOnceAPersonTrustsThem(t *testing.T) {
	project := files{
		"justfile":  recipes("greet name:\n@echo hello {{name}}", "fail:\n@echo broken >&2; exit 3"),
		"mise.toml": "[tasks.hum]\nrun = 'echo hum'\n",
	}
	asEachUser(t, project, func(t *testing.T, w *world) {
		a := w.agent()
		refusal := a.refused(wire.Untrusted, "run_task", args{"task": "hum"})
		contains(t, refusal.text, "runclerk trust "+w.dir, "justfile", "mise.toml")
		w.trust()

		greeting := a.must("run", args{"task_name": "greet", "args": args{"name": "world"}})
		if *greeting.Stdout != "hello world\n" || greeting.Sandbox != events.SandboxFull {
			t.Errorf("got %s", greeting.structured)
		}
		contains(t, a.must("run_task", args{"task": "hum"}).text, "hum\n")
		failure := a.call("run_task", args{"task": "fail"})
		if !failure.isError || failure.Status != events.Failed {
			t.Errorf("got %s", failure.structured)
		}
		contains(t, failure.text, failure.ID, "exit code 3", "broken")
		if got := w.history(); len(got) != 3 || got[0].ID != failure.ID {
			t.Errorf("the history is %+v", got)
		}
	})
}
