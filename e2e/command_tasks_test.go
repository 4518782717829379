package e2e

import (
	"os"
	"testing"
)

const commandTasks = `
[tasks.say]
run = ["printf", "<%s>"]
description = "Print each word"
args = true

[tasks.where]
run = ["./where"]
dir = "a folder"

[tasks.missing]
run = ["no-such-program"]

[tasks.lost]
run = ["true"]
dir = "nowhere"
`

// wantCommandTasksToRun needs a world with commandTasks, which is not trusted yet.
func wantCommandTasksToRun(t *testing.T, w *world, trust func()) {
	t.Helper()
	w.write(files{"a folder/where": "#!/bin/sh\nbasename \"$PWD\"\n"})
	check(t, os.Chmod(w.path("a folder/where"), 0o755))
	w.fails("not trusted", "run", "say")
	trust()
	contains(t, w.must("list"), "say [args...]", "command", "Print each word")
	const said = "<-x><$(id) 'a'\nb><>"
	if got := w.must("run", "say", "-x", "$(id) 'a'\nb", ""); got != said {
		t.Errorf("got %q", got)
	}
	if got := w.must("rerun", w.history()[0].ID); got != said {
		t.Errorf("the rerun gave %q", got)
	}
	contains(t, w.must("run", "command:where"), "a folder")
	w.fails("one argument too many", "run", "where", "word")
	w.fails("no-such-program is not on the task's PATH", "run", "missing")
	w.fails(`no folder "nowhere"`, "run", "lost")
}

func TestCommandTasksNeedNoRunner(t *testing.T) {
	w := newWorld(t, files{"runclerk.toml": commandTasks})
	wantCommandTasksToRun(t, w, w.trust)
}

func TestTeamRunsCommandTasks(t *testing.T) {
	c := newCrew(t, files{"runclerk.toml": "project = 'shop'\n" + commandTasks})
	c.worker("one")
	wantCommandTasksToRun(t, c.alice.world, c.bob.trust)
}
