package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/runclerk/runclerk/events"
)

func TestHistoryAndShowSayWhatWasDone(t *testing.T) {
	w := newWorld(t, files{
		"justfile":      "set positional-arguments\n" + recipes("pass:\n@echo fine", "fail:\n@exit 3", "deploy:\n@true", "say text:\n@echo \"$1\""),
		"runclerk.toml": "[tasks.deploy]\napproval = true\nnetwork = ['example.com']\n",
	})
	w.commit()
	w.fails("not trusted", "run", "pass")
	w.trust()
	w.must("run", "pass")
	w.cli("run", "fail")
	deploy := w.detach("deploy")
	then := time.Now().Format(time.RFC3339Nano)
	w.must("approve", "--yes", deploy)
	actor := w.await(deploy, events.Succeeded).Actor
	other := w.in("../other")
	other.write(marking())
	other.trust()
	other.must("run", "mark", "x")
	w.agent().must("run_task", args{"task": "say", "args": []string{"\x1b[2J\u202e" + strings.Repeat("日本", 90)}})

	for filter, want := range map[string]string{
		"": "say mark deploy fail pass", "--limit 2": "say mark", "--status failed": "fail", "--status failed,succeeded --task pass": "pass",
		"--actor " + actor + " --project ../other": "mark", "--actor another": "", "--project .": "say deploy fail pass",
		"--since " + then: "say mark", "--until " + then: "deploy fail pass", "--since 2h --task fail": "fail", "--until 2001-01-02": "",
		"--at " + then: "deploy fail pass", "--at " + then + " --status awaiting_approval": "deploy", "--at " + then + " --status succeeded": "pass",
	} {
		var got []string
		for _, r := range w.history(strings.Fields(filter)...) {
			got = append(got, r.TaskName)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("history %s: %v", filter, got)
		}
	}
	w.fails("is not a time", "history", "--since", "soon")
	w.fails("the statuses are", "history", "--status", "broken")
	w.fails("there is no execution", "show", "UUUU")
	other.must("untrust")
	contains(t, w.must("history", "--refusals"), "refused", "run pass: Untrusted")
	contains(t, w.must("history", "--trust", "--project", "../other"), " trusted ", " untrusted ")

	contains(t, w.must("show", strings.ToLower(deploy[16:])), deploy, "cli", w.git("rev-parse", "HEAD"), "by "+actor, "given by "+actor,
		"network example.com", "worker", "of CPU", "requested", "approved", "started", "finished")
	contains(t, w.must("show", "last"), "test-agent", `\x1b[2J\u202e`)
	if shown := decode[struct{ Timeline []json.RawMessage }](t, w.must("show", "--json", deploy)); len(shown.Timeline) != 4 {
		t.Errorf("the timeline is %s", shown.Timeline)
	}
	narrow := w.with("COLUMNS=80")
	table := narrow.must("history")
	contains(t, table, deploy[18:], "failed (3)", "…")
	for line := range strings.Lines(table + narrow.must("history", "--refusals")) {
		if ansi.StringWidth(line) > 80 {
			t.Errorf("too wide: %s", line)
		}
	}
	if text := table + w.must("show", "last"); slices.ContainsFunc([]rune(text), func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) {
		t.Errorf("a task's text reached the terminal: %q", text)
	}
}
