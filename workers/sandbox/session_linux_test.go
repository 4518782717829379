package sandbox

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/runclerk/runclerk/events"
)

// share makes the world's commands run in a new session, which has the limits of the world's view. Scripts get
// its temp folder as $W/temp.
func (w *world) share() *Session {
	w.must(os.MkdirAll(w.path("temp"), 0o700))
	w.mount(Mount{Path: w.path("temp"), Writable: true})
	s, err := w.pool.OpenSession(SessionConfig{Level: w.view.Level, Limits: w.view.Limits, TempDir: w.path("temp")})
	w.must(err)
	w.Cleanup(s.Close)
	w.session = s
	return s
}

// changeView makes the next command need another room.
func (w *world) changeView() { w.view.Owner += "x" }

// awaits returns a script that waits for a condition.
func awaits(condition string) string { return "until " + condition + "; do sleep 0.01; done; " }

func (w *world) awaitProcesses(n int) {
	w.Helper()
	w.eventually(fmt.Sprint("the session has ", n, " processes"), func() bool { return w.session.Processes() == n })
}

func TestSessionSharesTempAndProcessesBetweenViews(t *testing.T) {
	w, other := newWorld(t, full), newWorld(t, full)
	w.share()
	other.share()
	w.inside(`echo a >/tmp/file; echo b >/dev/shm/file; setsid sleep 600 & echo $! >pid`)
	for range maxIdleLanes + 2 {
		w.prints(`cat /tmp/file /dev/shm/file; `+awaits(`grep -qx sleep /proc/$(cat pid)/comm`), "a\nb")
		w.changeView()
	}
	other.inside(`test ! -e /tmp/file; test ! -e /dev/shm/file; test -z "$(grep -lx sleep /proc/*/comm)"`)
	w.inside(`kill $(cat pid); ` + awaits(`test ! -e /proc/$(cat pid)`))
	w.awaitProcesses(0)
}

// A hook is a [Network] that hands over the loopback, and notes when it is detached.
type hook struct {
	attach   func(Loopback)
	detached atomic.Bool
}

func (h *hook) Attach(lo Loopback) ([]string, func(), error) {
	h.attach(lo)
	return nil, func() { h.detached.Store(true) }, nil
}

func TestSessionKeepsACommandsNetworkWhileItHasProcesses(t *testing.T) {
	w := newWorld(t, full)
	lo, done := w.share().Loopback()
	defer done()
	network := &hook{attach: func(lo Loopback) {
		_, err := lo.Listen(3000)
		w.must(err)
	}}
	w.network = network
	w.inside(`(` + awaits(`test -e stop`) + `) &`)
	w.network = nil
	conn, err := lo.Dial(3000)
	w.must(err)
	conn.Close()

	other, done := newWorld(t, full).share().Loopback()
	defer done()
	_, err = other.Listen(3000)
	w.must(err)

	w.inside(`touch stop`)
	w.eventually("the network is detached", network.detached.Load)
}

func TestBackgroundWritesToItsOldOutput(t *testing.T) {
	atLevels(t, func(w *world) {
		w.share()
		w.prints(`echo early; (`+awaits(`test -e go`)+`head -c 1000000 /dev/zero; echo late >&2; touch written) &`, "early")
		w.prints(`touch go; `+awaits(`test -e written`), "")
	}, full, landlock, off)
}

func TestCancelEndsOnlyItsOwnProcesses(t *testing.T) {
	atLevels(t, func(w *world) {
		w.share()
		w.inside(`sleep 600 &`)
		bystander := w.start(`echo; read line`)
		cancelled := w.start(`(setsid sleep 600 &); (sleep 600 &); echo; read line`)
		w.awaitProcesses(5)
		cancelled.cancel()
		if result, err := cancelled.wait(); err != nil || result.Signal != "SIGTERM" || w.session.Processes() != 2 {
			w.Errorf("got %+v, %v, with %d processes left", result, err, w.session.Processes())
		}
		fmt.Fprintln(bystander.stdin)
		if result, err := bystander.wait(); err != nil || result.ExitCode != 0 {
			w.Errorf("the other command got %+v, %v", result, err)
		}
	}, full, landlock, off)
}

// holdPipe leaves a process in the background, and returns a function that waits for its end.
func (w *world) holdPipe() (await func()) {
	w.inside(`mkfifo "$W/temp/pipe"; setsid sh -c 'trap "" TERM; exec sleep 600 >"$W/temp/pipe"' &`)
	pipe, err := os.Open(w.path("temp/pipe"))
	w.must(err)
	return func() {
		defer pipe.Close()
		_, _ = pipe.Read(make([]byte, 1))
	}
}

func TestNothingOutlivesItsSession(t *testing.T) {
	atLevels(t, func(w *world) {
		s := w.share()
		ended := w.holdPipe()
		s.Close()
		ended()
		if _, err := s.Run(w.Context(), w.view, w.command("true")); err != ErrSessionGone { //nolint:errorlint // It is not wrapped.
			w.Errorf("a closed session gave %v", err)
		}
	}, full, landlock, off)
}

func TestNothingOutlivesASessionsHelper(t *testing.T) {
	w := newWorld(t, full)
	s := w.share()
	ended := w.holdPipe()
	w.must(s.helper.process.Process.Kill())
	ended()
	w.network = &hook{attach: func(Loopback) {}}
	w.eventually("the session is gone", func() bool {
		_, err := s.Run(w.Context(), w.view, w.command("true"))
		return err == ErrSessionGone //nolint:errorlint // It is not wrapped.
	})
}

func TestBackgroundStaysUnderItsGuardAndPins(t *testing.T) {
	w := newWorld(t, full)
	w.share()
	w.outside(`echo policy >runclerk.toml; mkdir .git`)
	w.view.Guard.Root = w.path("project")
	w.view.Pins = []Pin{{Path: w.path("project/runclerk.toml"), Content: []byte("policy\n")}}
	w.judge = func(changes []Change) (Verdict, func()) { return Verdict{Allowed: changes[0].Path == "link"}, nil }
	w.inside(`(set +e; ` + awaits(`test -e go`) + `echo x >>runclerk.toml; rm runclerk.toml; echo x >.git/config; echo x >.envrc
		ln -s go link; touch ordinary) &`)

	// Its room is replaced, and the commands after it have a judge that allows everything.
	w.judge = func([]Change) (Verdict, func()) { return Verdict{Allowed: true}, nil }
	for range maxIdleLanes + 1 {
		w.inside(`true`)
		w.changeView()
	}
	w.outside(`echo edited >new; mv new runclerk.toml`)
	w.view.Pins = nil
	w.inside(`touch go; ` + awaits(`test -e ordinary`))
	if got := w.outside(`cat runclerk.toml; ls -A . .git`); strings.Join(strings.Fields(got), " ") != "edited .: .git go link ordinary runclerk.toml .git:" {
		t.Errorf("the project holds %q", got)
	}
}

func TestACommandCannotUseAnotherRoomsMounts(t *testing.T) {
	w := newWorld(t, full)
	w.share()
	w.view.Guard.Root = w.path("project")
	narrow := *w.view.clone()
	w.outside(`mkdir ../granted`)
	w.mount(Mount{Path: w.path("granted"), Writable: true})
	w.inside(`sleep 600 & echo $! >pid; touch /proc/$!/root$W/granted/control`)
	w.view = narrow
	for _, script := range []string{`touch /proc/$(cat pid)/root$W/granted/file`, `ls /proc/$(cat pid)/root/`, `ls /proc/1/root/`, `cat /proc/1/environ`} {
		if result, output := w.run(script); result.ExitCode == 0 {
			t.Errorf("the sandbox allowed %q: %s", script, output)
		}
	}
}

func TestBackgroundStaysUnderTheLimits(t *testing.T) {
	for limit, script := range map[events.Limit]string{
		events.LimitProcesses: `for i in $(seq 30); do sleep 600 & done; wait`,
		events.LimitMemory:    `x=$(head -c 48000000 /dev/zero | tr '\0' x); sleep 600; echo "$x"`,
		events.LimitTemp:      `for i in $(seq 6000); do head -c 20000 /dev/zero >>"$W/temp/file"; sleep 0.01; done`,
	} {
		t.Run(string(limit), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, full)
			w.view.Limits = events.Limits{Processes: 20, MemoryBytes: 32 << 20, TempBytes: 100 << 10}
			w.share()
			w.inside(`(` + awaits(`test -e go`) + script + `) &`)
			w.outside(`touch go`)
			w.awaitProcesses(0)
			if result, _ := w.run(script); result.Limit != limit {
				t.Errorf("as a command it got %+v", result)
			}
		})
	}
}

func TestOnlySoManyCommandsLeaveProcesses(t *testing.T) {
	w := newWorld(t, full)
	w.share()
	for range MaxLingering + 1 {
		w.inside(`sleep 600 &`)
	}
	if got := w.session.Processes(); got != MaxLingering {
		t.Errorf("there are %d processes", got)
	}
}

func TestManyCommandsRunAtOnceAndGetTheirOwnResults(t *testing.T) {
	w := newWorld(t, full)
	w.share()
	w.view.Guard.Root = w.path("project")
	var commands sync.WaitGroup
	for lane := range 8 {
		commands.Go(func() {
			for range 10 {
				result, err := w.execute(w.Context(), w.view, w.command(fmt.Sprintf(`(touch /tmp/%d &); exit %[1]d`, lane)))
				if err != nil || result.ExitCode != lane {
					t.Errorf("command %d got %+v, %v", lane, result, err)
				}
			}
		})
	}
	commands.Wait()
	w.awaitProcesses(0)
	w.prints(`ls -p /tmp | grep -v / | tr -d '\n'`, "01234567")
}

func TestFinishedCommandsLeaveNoRoomsOrLanes(t *testing.T) {
	w := newWorld(t, full)
	s := w.share()
	w.view.Guard.Root = w.path("project")
	for range 20 {
		w.changeView()
		w.inside(`(` + awaits(`test -e stop`) + `) &`)
	}
	w.inside(`touch stop`)
	threads := fmt.Sprintf("/proc/%d/task", s.helper.process.Process.Pid)
	w.eventually("the rooms' threads have ended", func() bool {
		ids, _ := numbersIn(threads)
		return len(ids) < 20*(brokerThreads()+1)/2
	})
	if len(s.lanes) > maxIdleLanes {
		t.Errorf("it has %d lanes", len(s.lanes))
	}
}
