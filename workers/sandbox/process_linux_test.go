package sandbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
)

func TestNothingIsInherited(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world) {
		const report = `umask; ls /proc/self/fd | xargs; grep -E '^Sig(Ign|Blk)' /proc/self/status | cut -f2; ` +
			`env | grep -c CANARY || true`
		w.must(os.WriteFile(w.path("project/report"), []byte(report), 0o644))
		const careless = `umask 077; trap '' HUP INT QUIT USR1 PIPE TSTP TTOU; exec 7</dev/null; export CANARY=tweet; `
		const clean = "0022\n0 1 2 3\n0000000000000000\n0000000000000000\n0" // ls has a descriptor of its own
		if got := w.outside(careless + `probe worker ` + string(w.view.Level) + ` $PWD '. ./report'`); got != clean {
			w.Errorf("the task inherited:\n%s", got)
		}
		if got := w.outside(careless + `. ./report`); !strings.HasPrefix(got, "0077") || !slices.Contains(strings.Fields(got), "7") {
			w.Errorf("the control inherited only:\n%s", got)
		}
	}, full, landlock, off)
}

func TestTaskHasTheUsualTimerSlack(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world) { w.prints(`cat /proc/self/timerslack_ns`, "50000") }, full, landlock, off)
}

func TestOtherProcessesAreOutOfReach(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world) {
		other := exec.CommandContext(w.Context(), "/bin/sleep", "600")
		other.Env = []string{"CANARY=tweet"}
		w.must(other.Start())
		w.Cleanup(func() { _ = other.Wait() })
		pid := fmt.Sprint(other.Process.Pid)
		w.denied(`grep -q CANARY /proc/`+pid+`/environ`, `probe trace `+pid)
		if w.view.Level == full {
			w.denied(`test -e /proc/` + pid)
			w.prints(`cat /proc/[0-9]*/environ | grep -ac CANARY || true`, "0")
		}
		if w.view.Level == full || landlockABI() >= abiScopes {
			w.denied(`kill -0 ` + pid)
		}
		w.prints(`grep -E '^Cap(Prm|Eff|Inh|Amb)' /proc/self/status | cut -f2 | uniq`, "0000000000000000")
		w.denied(`probe keyring`)
	}, full, landlock)
}

func TestHelperResistsItsTask(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	const state = `readlink /proc/self/ns/net; nice; nproc; ulimit -n`
	before, helper := w.inside(state), w.helperPID()
	w.inside(`exec "$SELF" probe tamper`)
	w.prints(state, before)
	if w.helperPID() != helper {
		t.Error("the helper was replaced")
	}
}

// strays starts children that leave the session and their parent. They hold a lock while any lives.
const strays = `exec 9>lock; flock 9; setsid sleep 600 & (sleep 600 &); echo started; `

func (w *world) straysLive() bool {
	file, err := os.Open(w.path("project/lock"))
	w.must(err)
	defer file.Close()
	// Shared, since another test's fork may keep this descriptor open until the next look.
	return unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
}

func TestTreeDies(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world) {
		for want, end := range map[int]func(background){
			3:   func(b background) { b.stdin.Close() },
			143: func(b background) { b.cancel() },
		} {
			task := w.start(strays + `cat; exit 3`)
			if !w.straysLive() {
				w.Fatal("the strays did not start")
			}
			end(task)
			if result, err := task.wait(); err != nil || result.ExitCode != want || w.straysLive() {
				w.Errorf("got %+v, %v, strays %t; want code %d", result, err, w.straysLive(), want)
			}
		}

		worker := exec.Command(w.self, "probe", "worker", string(w.view.Level), w.path("project"), strays+"sleep 600")
		output, err := worker.StdoutPipe()
		w.must(err)
		w.must(worker.Start())
		_, err = bufio.NewReader(output).ReadString('\n')
		w.must(errors.Join(err, worker.Process.Kill()))
		_ = worker.Wait()
		w.eventually("the tree died with its worker", func() bool { return !w.straysLive() })
		if left := w.outside(`ls -A`); left != "lock" {
			w.Errorf("the project holds %q", left)
		}
	}, full, landlock, off)
}

func TestHelperDeath(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	w.inside(`true`)
	helper := w.helperPID()
	task := w.start(strays + `cat`)
	w.must(unix.Kill(helper, unix.SIGKILL))
	if _, err := task.wait(); !errors.Is(err, ErrLost) || w.straysLive() {
		t.Errorf("got %v, strays %t", err, w.straysLive())
	}

	w.inside(`true`)
	helper = w.helperPID()
	w.must(unix.Kill(helper, unix.SIGKILL))
	w.must(unix.Waitid(unix.P_PID, helper, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil))
	w.inside(`true`) // the death of an idle helper costs no task
}

func TestCancelGivesTheWholeTreeItsGrace(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world) {
		task := w.start(`sh -c 'trap "sleep 0.1; touch tidied; exit" TERM; echo started; while :; do sleep 0.01; done' & wait`)
		task.cancel()
		if result, err := task.wait(); err != nil || result.Signal != "SIGTERM" || !exists(w.path("project/tidied")) {
			w.Errorf("got %+v, %v, tidied %t", result, err, exists(w.path("project/tidied")))
		}
	}, full, off)
}

func TestCancelEndsInKill(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	task := w.start(`trap '' TERM; ` + strays + `cat`)
	task.cancel()
	if result, err := task.wait(); err != nil || result.Signal != "SIGKILL" || result.ExitCode != 137 || w.straysLive() {
		t.Errorf("got %+v, %v, strays %t", result, err, w.straysLive())
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := w.pool.Run(ctx, w.view, w.command(`true`)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after the context ended", err)
	}
}

func TestNextTaskFindsNoLeftovers(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	leftovers := map[string]string{
		`touch /tmp/f`:                      `test -e /tmp/f`,
		`mkdir -p /tmp/d/e; chmod 0 /tmp/d`: `test -e /tmp/d`,
		`echo x > /dev/shm/f`:               `test -e /dev/shm/f`,
		`chmod 700 /tmp`:                    `test ! -k /tmp`,
		`chmod 700 /dev/mqueue`:             `test ! -k /dev/mqueue`,
		`sleep 600 & echo $! > pid`:         `test -e /proc/$(cat pid)`,
	}
	for _, kind := range []string{"shm", "sem", "msg", "mq"} {
		leftovers[`probe ipc `+kind+` create`] = `probe ipc ` + kind + ` find`
	}
	for leave, find := range leftovers {
		w.inside(leave + "\n" + find)
		if result, _ := w.run(find); result.ExitCode == 0 {
			t.Errorf("%q outlived its task", leave)
		}
	}
	w.inside(`for dir in / /dev /dev/pts /var $W; do if touch $dir/new; then exit 1; fi; done`)

	w = newWorld(t, landlock)
	w.outside(`test ! -e ` + w.inside(`mkdir -p $TMPDIR/d/e; chmod 0 $TMPDIR/d; echo $TMPDIR`))
}

func TestRoomIsKeptOnlyForAnEqualView(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	const room = `touch /tmp/f; stat -c %z /`
	first := w.inside(room)
	w.prints(room, first)
	w.eventually("the clock has moved on", func() bool { return files.StampInMount(atWorkingDirectory, w.path("project")).Settled(time.Now()) })
	w.view.Owner = "another"
	if w.inside(room) == first {
		t.Error("two owners shared a room")
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world) {
		loops := map[events.Limit]string{
			events.LimitProcesses: `for i in $(seq 40); do sleep $NAP & done; wait`,
			events.LimitMemory:    `for i in 1 2 3; do sleep $NAP | probe hold 40 & done; wait`,
			events.LimitTemp:      `head -c 4000000 /dev/zero > ${TMPDIR:-/tmp}/big; sleep $NAP`,
		}
		if w.view.Level == off {
			delete(loops, events.LimitTemp)
		}
		for limit, loop := range loops {
			w.view.Limits = events.Limits{}
			w.inside(`NAP=0.1; ` + loop)
			w.view.Limits = events.Limits{Processes: 20, MemoryBytes: 100 << 20, TempBytes: 1 << 20}
			if result, output := w.run(`NAP=20; ` + loop); result.Limit != limit || result.ExitCode == 0 {
				w.Errorf("got %+v, want the limit %s: %s", result, limit, output)
			}
			if result, _ := w.run(`exit 1`); result.Limit != "" {
				w.Errorf("a plain failure names the limit %s", result.Limit)
			}
		}
	}, full, landlock, off)
}

func TestUsage(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world) {
		result, _ := w.run(`probe hold 128`)
		if result.ExitCode != 0 || result.Usage.CPUMS == 0 || result.Usage.PeakMemoryBytes < 128<<20 {
			w.Errorf("got %+v", result)
		}
	}, full, off)
}
