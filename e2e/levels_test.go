package e2e

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// atTerminal runs a command at a terminal where the answers are typed, and returns the screen.
func (w *world) atTerminal(answers string, argv ...string) (screen string, ok bool) {
	w.t.Helper()
	return w.typeInto(w.command(argv...), answers)
}

func (w *world) typeInto(cmd *exec.Cmd, answers string) (screen string, ok bool) {
	w.t.Helper()
	terminal, err := pty.Start(cmd)
	check(w.t, err)
	defer terminal.Close()
	_, err = io.WriteString(terminal, answers)
	check(w.t, err)
	text, _ := io.ReadAll(terminal) // Linux ends a terminal's output with an error.
	return strings.ReplaceAll(string(text), "\r\n", "\n"), cmd.Wait() == nil
}

func TestLevelLandlock(t *testing.T) {
	asEachUser(t, scriptedProject(""), func(t *testing.T, w *world) {
		w.configureDaemon("sandbox = 'landlock'\n")
		w.write(files{"../home/key": "private", "../sibling/file": ""})
		w.commit()
		server, other := hostServer(t, nil), hostServer(t, nil)
		s := w.scripter()
		contains(t, w.must("trust"), "WARNING: the sandbox level is landlock")
		contains(t, w.must("doctor"), sandbox.Gaps(events.SandboxLandlock)...)
		if r := s.works(`touch made ~/cache $TMPDIR/temp; git status; test -z "$HTTP_PROXY"`); r.Sandbox != events.SandboxLandlock {
			t.Errorf("got %s", r.structured)
		}
		s.denied(`cat `+w.home+`/key`, `touch ../sibling/new`, `cat `+w.data+`/daemon.token`, `probe unix `+w.data+`/daemon.sock`, `probe tcp `+server)
		for kind, script := range map[string]string{"read": `cat ../sibling/file`, "network": `probe tcp ` + server} {
			s.grantFrom(s.try(script), kind)
			s.works(script)
		}
		if r := s.works(`probe get http://` + server); !hostIn(r.Record, server).Allowed {
			t.Errorf("got %s", r.structured)
		}
		s.denied(`probe tcp ` + other)
		s.checkPrivateCopy()
	})
}

func TestLevelOff(t *testing.T) {
	w := newWorld(t, scriptedProject(""))
	w.configureDaemon("sandbox = 'off'\n")
	w.write(files{"../home/key": "private"})
	w.commit()
	server := hostServer(t, nil)
	s := w.with("GOPROXY=http://"+server, "CANARY=tweet").scripter()
	contains(t, w.must("trust"), "WARNING: the sandbox is off")
	contains(t, w.must("doctor"), "whatever the user can")
	if r := s.works(`cat ~/key; probe tcp ${GOPROXY#http://}; test -z "$CANARY"`); r.Sandbox != events.SandboxOff {
		t.Errorf("got %s", r.structured)
	}
	s.checkPrivateCopy()
}

func (s scripter) checkPrivateCopy() {
	s.t.Helper()
	s.works(`touch ~/planted`)
	s.policy("[defaults]\nsecrets = ['TOKEN']\n")
	s.storeSecret("TOKEN", "a-value-to-mask")
	r := s.approved(`test ! -e ~/planted; touch copied; git log --format=%s; echo $TOKEN`, events.Succeeded)
	contains(s.t, *r.Stdout, "a commit")
	if strings.Contains(*r.Stdout, "a-value") || s.exists("copied") {
		s.t.Errorf("it printed %q, or wrote the project", *r.Stdout)
	}
}

func TestDoctorChecksEverything(t *testing.T) {
	w := newWorld(t, scriptedProject(""))
	contains(t, w.must("doctor"), "ok    sandbox  full", "ok    store", "ok    just", "ok    mise", "runclerk trust "+w.dir)
	w.trust()
	contains(t, w.must("doctor"), "2 open tasks")
	w.write(files{"runclerk.toml": "[defaults]\nnetwrok = []\n"})
	contains(t, w.fails("FAIL", "doctor").stdout, `line 2: unknown key "netwrok"; the nearest is "network"`)
	contains(t, w.with("PATH=/nowhere").in(w.root).cli("doctor").stdout, "install")
}

func TestTrustWhereUserNamespacesAreBlocked(t *testing.T) {
	w := newWorld(t, scriptedProject(""))
	w.write(files{"step.sh": "echo ran"})
	// The setting belongs to a namespace of the test's own, and the daemon starts inside it.
	blocked := func(script string) *exec.Cmd {
		cmd := w.program("/bin/sh", "-ec", "echo 0 > /proc/sys/user/max_user_namespaces; "+script)
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
		return cmd
	}
	fixes := []string{"max_user_namespaces", `profile runclerk "` + w.binary, `sandbox = "landlock" in ` + w.data + "/config.toml"}
	for _, command := range []string{"runclerk trust --yes", "runclerk doctor"} {
		got := w.finish(blocked(command))
		contains(t, got.stdout+got.stderr, fixes...)
		if got.code == 0 {
			t.Errorf("%s succeeded", command)
		}
	}
	screen, ok := w.typeInto(blocked("runclerk trust"), "n\n")
	contains(t, screen, fixes...)
	if ok || w.exists("../data/config.toml") {
		t.Fatalf("the sandbox weakened without a yes:\n%s", screen)
	}
	screen, ok = w.typeInto(blocked("runclerk trust"), "y\ny\n")
	if !ok {
		t.Fatal(screen)
	}
	w.must("run", "step")
	if w.show("last").Sandbox != events.SandboxLandlock {
		t.Errorf("got %+v", w.show("last"))
	}
}

func TestTrustOffersRegistries(t *testing.T) {
	w := newWorld(t, scriptedProject(""))
	w.write(files{"go.mod": "module example.test/m\n"})
	const line = "network = [\"registries\"]\n"
	for _, c := range []struct{ before, answers, after string }{
		{"# no\n", "n\ny\n", "# no\n"},
		{"deny = []", "y\ny\n", "deny = []\n\n[defaults]\n" + line},
		{"\ufeff[defaults] # all\r\ntemp = '1GiB'\r\n", "y\ny\n", "[defaults] # all\r\n" + line + "temp = '1GiB'\r\n"},
		{"[tasks.step]\nnetwork = []\n", "y\n", "[tasks.step]\nnetwork = []\n"},
	} {
		w.write(files{"runclerk.toml": c.before})
		if screen, ok := w.atTerminal(c.answers, "trust"); !ok || w.read("runclerk.toml") != c.after {
			t.Errorf("%q became %q:\n%s", c.before, w.read("runclerk.toml"), screen)
		}
	}
	const dotted = "defaults.temp = '1GiB'\n"
	w.write(files{"runclerk.toml": dotted})
	if screen, ok := w.atTerminal("y\ny\n", "trust"); ok || w.read("runclerk.toml") != dotted {
		t.Errorf("the file was spoilt:\n%s", screen)
	}
	contains(t, w.cli("trust", "--yes").stderr, line)
	if w.read("runclerk.toml") != dotted {
		t.Error("--yes granted the network")
	}
}
