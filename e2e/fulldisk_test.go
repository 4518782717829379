package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// onSmallDisk puts the data directory on a tmpfs in a mount namespace of the test's own, where the
// world's commands then run.
func (w *world) onSmallDisk() smallDisk {
	t := w.t
	check(t, os.Mkdir(w.data, 0o700))
	holder := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=32m,nr_inodes=2000 tmpfs "$0" && echo mounted && cat`, w.data)
	holder.Stderr = os.Stderr
	stdin, inErr := holder.StdinPipe()
	stdout, outErr := holder.StdoutPipe()
	check(t, errors.Join(inErr, outErr, holder.Start()))
	if !bufio.NewScanner(stdout).Scan() {
		t.Fatal("this test needs util-linux and unprivileged user namespaces")
	}
	inside, outside := fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, w.data), w.binary
	w.write(files{"../enter": fmt.Sprintf("#!/bin/sh\nexec nsenter -t %d -U -m --preserve-credentials %s -C \"$PWD\" \"$@\"\n", holder.Process.Pid, outside)})
	w.binary = filepath.Join(w.root, "enter")
	t.Cleanup(func() {
		w.cli("stop")
		if t.Failed() {
			t.Log(w.read(inside + "/daemon.log"))
		}
		w.binary = outside
		check(t, errors.Join(stdin.Close(), holder.Wait()))
	})
	return smallDisk{t, inside}
}

// A smallDisk is that tmpfs, as the test reaches it.
type smallDisk struct {
	t    *testing.T
	path string
}

func (d smallDisk) free() (bytes int64) {
	var fs syscall.Statfs_t
	check(d.t, syscall.Statfs(d.path, &fs))
	return int64(fs.Bavail) * fs.Bsize
}

// leave takes all but so many bytes.
func (d smallDisk) leave(bytes int64) {
	err := os.WriteFile(d.path+"/filler", make([]byte, 32<<20), 0o600)
	info, statErr := os.Stat(d.path + "/filler")
	if !errors.Is(err, syscall.ENOSPC) || statErr != nil {
		d.t.Fatal(err, statErr)
	}
	check(d.t, os.Truncate(d.path+"/filler", max(0, info.Size()-bytes)))
}

// takeInodes takes them all, until the function that it returns is called.
func (d smallDisk) takeInodes() (giveBack func()) {
	err := os.Mkdir(d.path+"/fillers", 0o700)
	for i := 0; err == nil; i++ {
		err = os.WriteFile(fmt.Sprint(d.path, "/fillers/", i), nil, 0o600)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatal(err)
	}
	return func() { check(d.t, os.RemoveAll(d.path+"/fillers")) }
}

func TestADiskWithNoInodesHoldsOutputAndSaysSo(t *testing.T) {
	w := newWorld(t, files{"justfile": recipes(
		"flood:\n@echo begun; while [ ! -e go ]; do sleep 0.02; done; touch flooding; head -c 9000000 /dev/zero", "pass:\n@true")})
	disk := w.onSmallDisk()
	w.trust()
	id := w.detach("flood")
	eventually(t, "the task has begun", func() bool { return w.cli("logs", id).stdout == "begun\n" })
	giveBack := disk.takeInodes()
	w.write(files{"go": ""})
	eventually(t, "the task floods", func() bool { return w.exists("flooding") })
	w.fails("no inodes", "run", "pass")
	w.fails("no inodes", "status")
	contains(t, w.fails("FAIL", "doctor").stdout, "no inodes")
	giveBack()
	w.await(id, events.Succeeded)
	w.awaitHealth()
	w.must("run", "pass")
	if size := len(w.must("logs", id)); size != len("begun\n")+9000000 {
		t.Errorf("the output has %d bytes", size)
	}
	contains(t, w.must("audit", "verify"), "1 intact")

	w.must("stop")
	giveBack = disk.takeInodes()
	w.fails("no inodes", "run", "pass")
	giveBack()
	w.must("run", "pass")
}

func TestAFullDiskRefusesLosesNothingAndRecovers(t *testing.T) {
	const all = 1 << 30
	for name, free := range map[string]int64{"nearly full": 1 << 20, "full to the last byte": 0} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, files{
				"justfile":      recipes("mark word:\n@echo {{word}} >> ran; while [ ! -e go ]; do sleep 0.02; done; echo marked {{word}}; touch done"),
				"runclerk.toml": "[tasks.mark]\nconcurrency = 'one'\n",
			})
			leave := w.onSmallDisk().leave
			w.trust()
			running, queued := w.detach("mark", "running"), w.detach("mark", "queued")
			w.await(running, events.Running)
			leave(free)
			w.fails("is full", "run", "mark", "refused")
			w.agent().refused(wire.StoreFull, "run_task", args{"task": "mark", "args": []string{"refused"}})
			w.fails("free some space", "status")
			w.write(files{"go": ""})
			eventually(t, "the task has ended", func() bool { return w.exists("done") })
			leave(all)
			if r := w.await(running, events.Succeeded); *r.Stdout != "marked running\n" {
				t.Errorf("its output is %q", *r.Stdout)
			}
			w.await(queued, events.Succeeded)

			// A daemon that starts on the full disk, after a stop and then after a crash.
			for _, crash := range []bool{false, true} {
				if pid := w.status().PID; crash {
					check(t, syscall.Kill(pid, syscall.SIGKILL))
					eventually(t, "the daemon is gone", func() bool { return strings.Contains(w.cli("stop").stderr, "not running") })
				}
				w.must("stop")
				leave(free)
				w.fails("is full", "run", "mark", "refused")
				if free > 0 {
					contains(t, w.must("history"), "mark queued")
				}
				leave(all)
				w.must("run", "mark", "later")
			}
			if ran := w.read("ran"); ran != "running\nqueued\nlater\nlater\n" {
				t.Errorf("these ran: %q", ran)
			}
			contains(t, w.must("audit", "verify"), "4 intact")
		})
	}
}
