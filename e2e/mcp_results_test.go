package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

func TestResultsFitAndStandAlone(t *testing.T) {
	outputs := files{
		"plain": strings.Repeat("an ordinary line\n", 20_000), "wide": strings.Repeat("日本🙂", 30_000),
		"escaped": strings.Repeat("<\"\\\t>", 50_000), "coloured": strings.Repeat("\x1b[31mred\x1b[0m\n", 20_000), "binary": strings.Repeat("\xff\x00", 100_000),
	}
	w := newWorld(t, outputs)
	w.write(files{"justfile": recipes("dump file *rest:\n@echo FIRST; cat {{file}}; cat {{file}} >&2; echo LAST; exit 7")})
	w.trust()
	a := w.agent()
	for name := range outputs {
		got := a.call("run_task", args{"task": "dump", "args": []string{name, strings.Repeat("w", 20_000)}})
		if !got.isError || got.size > 8000 || !*got.Truncated || *got.ExitCode != 7 || !strings.HasPrefix(got.Next, "logs ") {
			t.Errorf("%s, in %d bytes: %.500s", name, got.size, got.structured)
		}
		contains(t, got.text, got.ID, "exit code 7", "FIRST", "LAST", got.Next)
		contains(t, *got.Stdout, "FIRST", "LAST", "bytes left out")
		if strings.Contains(got.text, "\x1b") || name == "wide" && strings.Contains(got.text, "\uFFFD") {
			t.Errorf("%s has an escape or half a character: %q", name, got.text)
		}
	}
	for asked, limit := range map[int]int{20_000: 20_000, 5_000_000: 100_000} {
		got := a.call("run_task", args{"task": "dump", "args": []string{"plain"}, "max_output_bytes": asked})
		if n := len(*got.Stdout) + len(*got.Stderr); n > limit || n < limit*8/10 {
			t.Errorf("asked for %d bytes, and got %d", asked, n)
		}
	}

	var last reply
	for range 5 {
		last = a.call("run_task", args{"task": "dump", "args": []string{"absent", strings.Repeat("w", 20_000)}})
	}
	if r := last.Record; r.Kind != events.KindTask || r.TaskName != "dump" || r.Args[0] != "absent" || r.Project != w.dir || r.Actor == "" || r.Worker == "" ||
		r.DurationMS == nil || time.Since(time.Unix(r.StartedAt, 0)).Abs() > time.Hour || *r.Truncated || r.Next != "" {
		t.Errorf("got %.1000s", last.structured)
	}
	recent := a.must("logs", nil)
	list := decode[struct{ Executions []wire.Record }](t, recent.structured).Executions
	if len(list) != 10 || list[0].ID != last.ID || list[0].Stdout != nil || recent.size > 8000 || !strings.Contains(recent.text, list[9].ID) {
		t.Errorf("in %d bytes: %s", recent.size, recent.structured)
	}
}

func TestResultsAreSearchedAndPaged(t *testing.T) {
	var log strings.Builder
	for n := 1; n <= 3000; n++ {
		fmt.Fprintf(&log, "step %d \"é\"\n", n)
	}
	w := trustedWorld(t, files{"log": log.String(), "justfile": recipes("build:\n@cat log; printf 'fine\\n\\033[1mERROR\\033[0m: here\\n' >&2")})
	a := w.agent()
	result := a.must("run_task", args{"task": "build"})
	a.wantStdout("step 2999 \"é\"\nstep 3000 \"é\"\n", "logs", args{"task_id": result.ID, "tail": 2})
	a.wantStdout("1234:step 1234 \"é\"\n", "logs", args{"task_id": "last", "grep": `p 1234\b`})
	if got := a.must("logs", args{"task_id": result.ID[16:], "grep": "(?i)error: here"}); *got.Stderr != "2:ERROR: here\n" || got.Next != "" {
		t.Errorf("got %s", got.structured)
	}
	readOn := func(page reply) (stdout string) {
		for stdout = *page.Stdout; page.Next != ""; stdout += *page.Stdout {
			page = a.followNext(page)
			if page.isError || page.size > 8000 {
				t.Fatalf("in %d bytes: %s", page.size, page.text)
			}
		}
		return stdout
	}
	if readOn(a.followNext(result)) != log.String() {
		t.Error("the pages do not add up to the output")
	}
	var want string
	for n := 5; n <= 3000; n += 5 {
		want += fmt.Sprintf("%d:step %[1]d \"é\"\n", n)
	}
	if got := readOn(a.must("logs", args{"task_id": result.ID, "grep": "[05] "})); got != want {
		t.Errorf("the pages of matches are:\n%s", got)
	}

	for _, wrong := range []args{{"grep": "("}, {"cursor": "x"}, {"cursor": "99999999.0.0.0"}, {"tail": -1}, {"tail": 1, "grep": "a"}} {
		wrong["task_id"] = result.ID
		a.refused(wire.InvalidRequest, "logs", wrong)
	}
	for _, id := range []string{events.NewID(), "nosuchid"} {
		a.refused(wire.NotFound, "wait", args{"task_id": id})
	}
	if _, err := a.read("runclerk://executions/" + events.NewID()); err == nil || !strings.Contains(err.Error(), "not found") {
		t.Errorf("got %v", err)
	}
}
