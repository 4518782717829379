package main

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/runclerk/runclerk/e2e/fixture"
)

// temporal times the same recipe through Temporal's development server, on a SQLite file.
func temporal(l *lab) {
	program, err := exec.LookPath("temporal")
	if err != nil {
		program = filepath.Join(fixture.Checkout(), ".tools", "temporalio-cli", "bin", "temporal")
	}
	if _, err := os.Stat(program); err != nil {
		note("Temporal", "not measured: `make temporal` installs it")
		return
	}
	driver := filepath.Join(l.root, "driver")
	build := exec.Command("go", "build", "-o", driver, ".")
	build.Dir, build.Stderr = filepath.Join(fixture.Checkout(), "e2e", "bench", "temporal"), os.Stderr
	must(build.Run())
	l.write("justfile", recipe("ok", "echo ok"))
	l.commit()
	l.trust()

	address := netip.MustParseAddrPort(freeAddress())
	dev := l.command(program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", fmt.Sprint(address.Port()),
		"--db-filename", filepath.Join(l.root, "temporal.db"))
	must(dev.Start())
	l.later(func() {
		_ = dev.Process.Kill()
		_ = dev.Wait() // It was just killed.
	})
	for began := time.Now(); l.command(program, "operator", "namespace", "describe", "-n", "default", "--address", address.String()).Run() != nil; {
		time.Sleep(100 * time.Millisecond)
		if time.Since(began) > time.Minute {
			must(fmt.Errorf("%s does not start", program))
		}
	}
	// The driver echoes each line once its workflow is done, so a request that is its own reply will do.
	echo := l.start(driver, address.String(), tool("just"), "ok")
	ours, theirs := l.ours().running("ok"), func() { echo.request("result", "{}") }
	t := medians(60, ours, theirs)
	atMost("a one-line just recipe", t[0], 0.1, "Temporal", t[1])
	r := rates(160, ours, theirs)
	atLeast("the same, with 8 callers", r[0], 10, "Temporal", r[1])
	note("peak memory", "%d MiB; Temporal's server %d MiB", peakMiB(l.status().PID), peakMiB(dev.Process.Pid))
}
