package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
)

func TestSandboxShowsOnlyTheProject(t *testing.T) {
	asEachUser(t, scriptedProject("# pinned\n"), func(t *testing.T, w *world) {
		tools := w.home + "/.nvm/versions/node/v1/bin"
		w.write(files{
			"../home/.ssh/key": "private", "../sibling/file": "theirs", "../home/.nvm/nvm.sh": "",
			"../home/.nvm/versions/node/v1/bin/tool": "#!/bin/sh\necho from the home",
		})
		w.commit()
		w.git("tag", "-a", "-m", "one", "v1")
		w = w.with("CANARY=tweet", "PATH="+tools+":"+binDir+":/usr/bin:/bin")
		// The daemon starts from a shell with low limits, which no task may inherit.
		if got := w.finish(w.program("/bin/sh", "-ec", "ulimit -Sn 200; ulimit -Ss 1000; ulimit -St 9999; runclerk status")); got.code != 0 {
			t.Fatal(got.stderr)
		}
		s := w.scripter()
		s.prints(`test $(ulimit -n) -gt 200; ulimit -s; test $(ulimit -t) != 9999`, "8192")
		s.prints(`echo made > made; tool; git describe; git status --short made`, "from the home\nv1\n?? made")
		s.denied(
			`cat ~/.ssh/key`, `ln -sf ~/.ssh/key link; cat link`, `cat ../sibling/file`, `touch ../sibling/new`, `touch `+tools+`/new`,
			`ls `+w.data, `probe unix `+w.data+`/daemon.sock`, `probe tcp `+hostServer(t, nil), `env | grep CANARY`,
			`touch .git/hooks/new`, `git config a.b c`, `mv .git moved; mv moved .git`,
			`: >> justfile`, `: >> runclerk.toml`, `mv justfile moved; mv moved justfile`,
		)

		s.policy("[defaults]\nread = [%q]\nwrite = [%q]\nsockets = [%q]\n", w.root, w.data, w.data+"/daemon.sock")
		s.works(`cat ../sibling/file`)
		s.denied(`cat `+w.data+`/daemon.token`, `probe unix `+w.data+`/daemon.sock`)
	})
}

func TestSandboxHomesAndWorktrees(t *testing.T) {
	asEachUser(t, scriptedProject(""), func(t *testing.T, w *world) {
		w.commit()
		w.git("tag", "-a", "-m", "one", "v1")
		w.git("worktree", "add", "-q", "../linked")
		s := w.scripter()
		s.works(`head -c 100000 /dev/zero > ~/cache; touch /tmp/left`)
		s.works(`test -e ~/cache; test ! -e /tmp/left`)
		if w.exists("../home/cache") {
			t.Error("a task wrote the real home")
		}

		linked := scripter{w.in("../linked"), s.client, "step"}
		linked.prints(`test -e ~/cache; git describe; git status --short`, "v1\n?? step.sh")
		linked.denied(`git tag v2`, `: >> .git`, `cat ../project/justfile`)

		w.in("../second").write(scriptedProject(""))
		second := scripter{w.in("../second"), s.client, "step"}
		second.trust()
		second.works(`test ! -e ~/cache; touch ~/own`)

		cached := func() int64 {
			return decode[struct {
				Bytes int64 `json:"cache_bytes"`
			}](t, w.must("status", "--json")).Bytes
		}
		before := cached()
		s.works(`mkdir -p ~/locked/in; chmod -R a-w ~/locked`)
		w.must("cache", "clear")
		if before-cached() < 100000 {
			t.Errorf("the caches went from %d bytes to %d", before, cached())
		}
		s.works(`test ! -e ~/cache`)
		second.works(`test -e ~/own`)
		w.must("cache", "clear", "--all")
		second.works(`test ! -e ~/own`)
	})
}

func TestGrantsPerTaskAndAsDefaults(t *testing.T) {
	asEachUser(t, scriptedProject(""), func(t *testing.T, w *world) {
		w.write(files{"../sdk-1/file": "sdk"})
		check(t, os.Symlink(w.root+"/sdk-1", w.home+"/sdk"))
		w.commit()
		server, socket := hostServer(t, nil), w.hostSocket("db.sock")
		s := w.with("COLOUR=red").scripter()
		keys := fmt.Sprintf("network = [%q]\nread = ['~/sdk']\nwrite = ['../out']\nenv = ['COLOUR']\nsockets = [%q]\ngit = 'write'\n", server, socket)
		const nothing = "network = []\nread = []\nwrite = []\nenv = []\nsockets = []\ngit = 'read'\n"
		scripts := []string{`probe tcp ` + server, `cat ~/sdk/file`, `touch ../out/new`, `test "$COLOUR" = red`, `probe unix ` + socket, `git config a.b c`}
		for _, policy := range []string{"[tasks.step]\n" + keys, "[defaults]\n" + keys + "[tasks.other]\n" + nothing} {
			w.write(files{"runclerk.toml": policy})
			header, _, _ := strings.Cut(policy, "\n")
			contains(t, w.must("trust", "--yes"), "+"+header, "network "+server, "read ~/sdk", "write ../out",
				"env COLOUR", "sockets "+socket, "write .git", "a way out of the sandbox")
			r := s.works(strings.Join(scripts, "\n") + "\nprobe get http://" + server)
			if host := hostIn(r.Record, server); !host.Allowed || host.Connections != 2 {
				t.Errorf("the hosts are %+v", r.Hosts)
			}
			s.denied(`touch ~/sdk/new`)
			s.other().denied(scripts...)
		}

		w.write(files{"../home/.gitconfig": "[user]\nname = Tést\nemail = test@example.com\n[http]\nextraHeader = private\n"})
		s.prints(`git commit -q --allow-empty -m made; git log -1 --format='%an %ae'; ! git config http.extraHeader`, "Tést test@example.com")

		s.policy("[tasks.step]\nsandbox = 'off'\n")
		if on, off := s.other().try(`cat ~/sdk/file`), s.works(`cat ~/sdk/file`); on.Sandbox != events.SandboxFull || !on.isError || off.Sandbox != events.SandboxOff {
			t.Errorf("got %s and %s", on.structured, off.structured)
		}
		s.policy("[defaults]\nsandbox = 'off'\n[tasks.other]\nsandbox = 'on'\n")
		contains(t, w.must("trust"), "runs with no sandbox")
		s.works(`cat ~/sdk/file`)
		s.other().denied(`cat ~/sdk/file`)
	})
}

func TestGrantedPathCannotBeRedirected(t *testing.T) {
	w := newWorld(t, scriptedProject("[defaults]\nwrite = ['../out']\nread = ['../out/docs', 'docs']\n"))
	w.write(files{"../sibling/file": "theirs"})
	s := w.scripter()
	s.works(`ln -s ../sibling ../out/docs; ln -s ../sibling docs`)
	s.denied(`cat ../out/docs/file`, `cat docs/file`)
}

func TestGrantedPortIsReachableFromTheHost(t *testing.T) {
	s := newWorld(t, scriptedProject("")).scripter()
	for _, table := range []string{"tasks.step", "defaults"} {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		address := free.Addr().(*net.TCPAddr)
		s.policy("[%s]\nlisten = [%d]\n", table, address.Port)
		s.write(files{"step.sh": "probe greet " + address.String()})
		free.Close()
		id := s.detach("step")
		eventually(t, "the task greets", func() bool {
			conn, err := net.Dial("tcp", address.String())
			if err != nil {
				return false
			}
			defer conn.Close()
			greeting, _ := io.ReadAll(conn)
			return string(greeting) == "hello"
		})
		s.await(id, events.Succeeded)
	}
}

func TestConcurrencyKeysAndPools(t *testing.T) {
	const hold = "\n@until test -e go; do sleep 0.02; done"
	w := trustedWorld(t, files{
		"justfile":      recipes("a:"+hold, "b:"+hold, "through: own", "own:\n@true", "free:\n@true", "pooled:\n@true"),
		"runclerk.toml": "[defaults]\nconcurrency = 'db'\n[tasks.free]\nconcurrency = ''\n[tasks.through]\nconcurrency = ''\n[tasks.pooled]\nconcurrency = ''\npool = 'large'\n",
	})
	first := w.detach("a")
	w.await(first, events.Running)
	waiting := []string{w.detach("b"), w.detach("through")}
	w.must("run", "free")
	for _, id := range waiting {
		contains(t, w.await(id, events.Queued).Reason, `concurrency key "db"`)
	}
	w.write(files{"go": ""})
	for _, id := range waiting {
		w.await(id, events.Succeeded)
	}
	w.must("run", "pooled") // A laptop has one worker, which serves every pool.
	contains(t, w.must("show", "last"), "large")
}
