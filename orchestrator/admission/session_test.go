package admission

import (
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/policy"
)

func TestOnlyWorkWithinExecSharesItsSandbox(t *testing.T) {
	exec := events.Grants{Network: []string{"example.test", "*.example.test"}, Secrets: []string{"KEY"}, Limits: events.Limits{Processes: 100, TempBytes: 1 << 20}}
	for name, c := range map[string]struct {
		change func(*policy.Terms)
		shares bool
	}{
		"no grants":       {func(*policy.Terms) {}, true},
		"the same host":   {func(t *policy.Terms) { t.Grants.Network = exec.Network }, true},
		"fewer processes": {func(t *policy.Terms) { t.Grants.Limits.Processes = 10 }, true},
		"another host":    {func(t *policy.Terms) { t.Grants.Network = []string{"other.test"} }, false},
		"a named host":    {func(t *policy.Terms) { t.Grants.Network = []string{"db.example.test"} }, false},
		"a secret":        {func(t *policy.Terms) { t.Grants.Secrets = exec.Secrets }, false},
		"approval":        {func(t *policy.Terms) { t.Approval = "it deploys" }, false},
		"no sandbox":      {func(t *policy.Terms) { t.Grants.Unconfined = true }, false},
		"more processes":  {func(t *policy.Terms) { t.Grants.Limits.Processes = 101 }, false},
		"less temp space": {func(t *policy.Terms) { t.Grants.Limits.TempBytes = 1 << 10 }, false},
	} {
		terms := policy.Terms{Grants: events.Grants{Limits: exec.Limits}}
		c.change(&terms)
		if got := mayShare(terms, exec); got != c.shares {
			t.Errorf("with %s it shares: %t", name, got)
		}
	}
}
