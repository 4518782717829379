package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/runclerk/runclerk/e2e/fixture"
)

// underRace reports whether these tests were built with -race. Then so is each long-lived process
// that they start. Short commands stay plain, since a raced one takes four times as long to start.
func underRace() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// buildRacedPair builds runclerk without the race detector and with it. Both have
// testdata/raced/handover.go, which moves a process from one to the other.
func buildRacedPair(plain string) error {
	raced, overlayFile := plain+".raced", filepath.Join(binDir, "overlay.json")
	added := filepath.Join(fixture.Checkout(), "cmd", "runclerk", "raced_handover.go")
	source := filepath.Join(fixture.Checkout(), "e2e", "testdata", "raced", "handover.go")
	overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{added: source}})
	if err != nil {
		return err
	}
	now := time.Now()
	return errors.Join(
		os.WriteFile(overlayFile, overlay, 0o644),
		fixture.Build(plain, "-overlay", overlayFile),
		fixture.Build(raced, "-overlay", overlayFile, "-race"),
		os.Chtimes(plain, now, now), os.Chtimes(raced, now, now), // A client would replace an older daemon.
		os.Mkdir(racesDir(), 0o777), os.Chmod(racesDir(), 0o777), // Some tests run as another user.
	)
}

// unraced returns the world with servers and workers that stay on the plain binary.
func (w *world) unraced() *world { return w.with("GORACE=unused") }

// racesDir has a file for each process that has raced, named after its data directory.
func racesDir() string { return filepath.Join(binDir, "races") }

// takeRaces removes the reports of the processes whose data directory starts with prefix, and returns them.
func takeRaces(prefix string) error {
	paths, err := filepath.Glob(filepath.Join(racesDir(), url.QueryEscape(prefix)+"*"))
	for _, path := range paths {
		report, readErr := os.ReadFile(path)
		process, _ := url.QueryUnescape(filepath.Base(path))
		err = errors.Join(err, fmt.Errorf("the process %s raced:\n%.20000s", process, report), readErr, os.Remove(path))
	}
	return err
}

func TestLongLivedProcessesHaveTheRaceDetectorIfTheTestsDo(t *testing.T) {
	w := newWorld(t, nil)
	tm := anotherWorld(t, nil).team()
	for name, pid := range map[string]int{"daemon": w.status().PID, "server": tm.server.cmd.Process.Pid, "worker": tm.worker("one").cmd.Process.Pid} {
		binary, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
		check(t, err)
		if strings.HasSuffix(binary, ".raced") != underRace() {
			t.Errorf("the %s runs %s", name, binary)
		}
	}
}
