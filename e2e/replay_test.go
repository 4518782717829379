package e2e

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestReplayPlaysBackAndRerunRunsAgain(t *testing.T) {
	justfile := recipes(`talk:` + "\n" + `@echo x >> ran; printf 'one \303'; sleep 0.3; printf '\251\n'; sleep 0.1; echo two >&2`)
	w := newWorld(t, files{"justfile": justfile, ".gitignore": "ran\n"})
	w.commit()
	w.trust()
	w.must("run", "talk")
	id := w.show("last").ID

	began := time.Now()
	played := w.cli("replay", id)
	if played.stdout != "one é\n" || time.Since(began) < 300*time.Millisecond {
		t.Errorf("played %q in %s", played.stdout, time.Since(began))
	}
	rest := played.stderr
	for _, part := range []string{"requested", "started", "two\n", "finished", "succeeded"} {
		var found bool
		_, rest, found = strings.Cut(rest, part)
		if !found {
			t.Fatalf("%q is out of order in:\n%s", part, played.stderr)
		}
	}
	cast := func(speed string) (screen string, length float64) {
		lines := slices.Collect(strings.Lines(w.must("replay", "--asciicast", "--speed", speed, id)))
		if header := decode[struct{ Version, Width, Height int }](t, lines[0]); header.Version != 2 || header.Width*header.Height == 0 {
			t.Errorf("the header is %s", lines[0])
		}
		for _, line := range lines[1:] {
			entry := decode[[3]any](t, line)
			if entry[0].(float64) < length {
				t.Errorf("time steps back at %s", line)
			}
			length = entry[0].(float64)
			if entry[1] == "o" {
				screen += entry[2].(string)
			}
		}
		return screen, length
	}
	screen, length := cast("1")
	if _, fast := cast("4"); screen != "one é\r\ntwo\r\n" || length < 0.4 || math.Abs(length/fast-4) > 0.01 {
		t.Errorf("%q in %f s, and %f s at four times the speed", screen, length, fast)
	}
	w.fails("--speed must be above 0", "replay", "--speed", "0", id)
	if w.read("ran") != "x\n" || len(w.history()) != 1 {
		t.Error("a replay ran something")
	}

	if again := w.in(w.root).cli("rerun", id); again.stdout != "one é\n" || strings.Contains(again.stderr, "differs") || w.show("last").RerunOf != id {
		t.Errorf("rerun: %+v", again)
	}
	w.write(files{"justfile": justfile + "# edited\n"})
	w.commit()
	w.fails("not trusted", "rerun", id)
	w.trust()
	contains(t, w.cli("rerun", id).stderr, "the commit differs", "the config differs")
}
