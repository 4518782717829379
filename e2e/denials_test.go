package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
)

// pasteGrant does to runclerk.toml what a denial's message says.
func pasteGrant(policy, grant string) string {
	header, line, _ := strings.Cut(grant, "\n")
	key, _, _ := strings.Cut(line, " ")
	lines := strings.Split(policy, "\n")
	at := slices.Index(lines, header)
	if at < 0 {
		return policy + "\n" + grant + "\n"
	}
	for i := at + 1; i < len(lines) && !strings.HasPrefix(lines[i], "["); i++ {
		if strings.HasPrefix(lines[i], key+" ") {
			lines[i] = line
			return strings.Join(lines, "\n")
		}
	}
	return strings.Join(slices.Insert(lines, at+1, line), "\n")
}

// grantFrom pastes and trusts the denials of a result, which must be of one kind.
func (s scripter) grantFrom(r reply, kind string) {
	s.t.Helper()
	policy := s.read("runclerk.toml")
	for _, d := range r.Denials {
		policy = pasteGrant(policy, d.Grant)
		if d.Kind != kind || d.Grant == "" {
			s.t.Fatalf("wanted denials of %s:\n%s", kind, r.text)
		}
		contains(s.t, r.text, d.Grant, "if the table is there already", "runclerk trust")
	}
	if len(r.Denials) == 0 {
		s.t.Fatalf("wanted a denial of %s:\n%s", kind, r.text)
	}
	s.policy("%s", policy)
}

func TestDenialsSayWhatMakesTheTaskPass(t *testing.T) {
	asEachUser(t, scriptedProject("[defaults]\nread = ['../kept']\n"), func(t *testing.T, w *world) {
		w.write(files{"../kept/file": "", "../a/file": "", "../home/my sdk/file": "", "../b/file": "", "../seen/file": "", "../home/code/.keep": ""})
		w.commit()
		direct, first, second := hostServer(t, nil), hostServer(t, nil), hostServer(t, nil)
		s := w.scripter()
		var all []string
		for _, c := range []struct{ kind, script string }{
			{"read", `cat ../kept/file ../a/file "$HOME/my sdk/file"`},
			{"read", `cat ../b/file ../seen/file`},
			{"write", `echo x > ../seen/new`},
			{"write", `mkdir -p ../build.d/deep`},
			{"write", `echo x > ../report.txt`},
			{"git", `git config a.b c; git tag -f v1`},
			{"sockets", `probe unix ` + w.hostSocket("db.sock")},
			{"network", `probe tcp ` + direct},
			{"network", `probe get http://` + first + ` || bad=1; probe get http://` + second + `; test -z "$bad"`},
		} {
			s.grantFrom(s.try(c.script), c.kind)
			s.works(c.script)
			all = append(all, c.script)
		}
		s.works(strings.Join(all, "\n"))
		if w.read("../report.txt") != "x\n" || !w.exists("../build.d/deep") {
			t.Error("granted writes did not reach the host")
		}

		// The table with the runner's name outranks the plain one.
		s.policy("[tasks.\"just:step\"]\nnetwork = []\n")
		r := s.try(`probe get http://` + first)
		if host := hostIn(r.Record, first); host.Allowed || host.Connections != 1 || r.Denials[0].Likely {
			t.Errorf("got %s", r.structured)
		}
		s.grantFrom(r, "network")
		s.works(`probe get http://` + first)

		w.write(files{"runclerk.toml": w.read("runclerk.toml") + r.Denials[0].Grant})
		w.fails("merge the two", "trust", "--yes")
		s.policy("")
		for _, script := range []string{`echo >> justfile`, `cat ` + w.data + `/daemon.token`} {
			contains(t, s.try(script).text, "no setting grants this")
		}
		if r := s.try(`cat missing /usr/missing`); len(r.Denials) > 0 {
			t.Errorf("an ordinary failure has denials:\n%s", r.text)
		}
	})
}

func TestLimitsNameThemselves(t *testing.T) {
	asEachUser(t, scriptedProject(""), func(t *testing.T, w *world) {
		s := w.scripter()
		for _, c := range []struct {
			limit           events.Limit
			setting, tooBig string
			fits            string // under the limit that the denial proposes
		}{
			{events.LimitTimeout, `"200ms"`, `sleep 60`, `sleep 0.3`},
			{events.LimitMemory, `"100MiB"`, `probe hold 120`, `probe hold 120 briefly`},
			{events.LimitProcesses, `20`, `for i in $(seq 25); do sleep 60 & done; wait`, `for i in $(seq 25); do sleep 0.2 & done; wait`},
			{events.LimitTemp, `"1MiB"`, `head -c 1500000 /dev/zero > /tmp/big`, `head -c 1500000 /dev/zero > /tmp/big`},
		} {
			for _, table := range []string{"defaults", "tasks.step"} {
				s.policy("[%s]\n%s = %s\n", table, c.limit, c.setting)
				r := s.try(c.tooBig)
				if r.Limit != c.limit || !r.isError || !strings.Contains(r.Reason, "limit") {
					t.Fatalf("wanted the %s limit: %s", c.limit, r.structured)
				}
				s.grantFrom(r, string(c.limit))
				s.works(c.fits)
			}
		}
		if u := s.works(`probe hold 120 briefly`).Usage; u.PeakMemoryBytes < 120<<20 || u.CPUMS == 0 {
			t.Errorf("the usage is %+v", u)
		}

		const flood, total = `echo head; head -c 100000 /dev/zero | tr '\0' x; echo tail`, 100010
		for _, table := range []string{"defaults", "tasks.step"} {
			s.policy("[%s]\noutput = '8KiB'\n", table)
			r := s.works(flood)
			kept := w.must("logs", r.ID)
			if !strings.HasPrefix(kept, "head\n") || !strings.HasSuffix(kept, "tail\n") || len(kept) > 8<<10 || int64(len(kept))+r.DroppedBytes != total {
				t.Errorf("%d bytes were kept and %d dropped", len(kept), r.DroppedBytes)
			}
			s.grantFrom(r, "output")
			if s.works(flood).DroppedBytes > 0 {
				t.Error("the proposed limit is too low")
			}
		}
	})
}

// With no grant a task still has the caller's settings, so its tools never turn to their own default.
func TestDenialOfTheCallersRegistry(t *testing.T) {
	builtIn, mirror := hostServer(t, nil), hostServer(t, nil)
	w := newWorld(t, scriptedProject(""))
	address := "${GOPROXY:-http://" + builtIn + "}"
	s := w.with("GOPROXY=http://" + mirror).scripter()
	refused := s.try("probe get " + address)
	contains(t, refused.text, mirror, `network = ["registries"]`)
	s.grantFrom(refused, "network")
	if r := s.works("probe get " + address); !hostIn(r.Record, mirror).Allowed {
		t.Errorf("with %s it reached %+v", w.read("runclerk.toml"), r.Hosts)
	}
}

func TestRefusedHostShowsWhileTheTaskRuns(t *testing.T) {
	host := hostServer(t, nil)
	s := newWorld(t, scriptedProject("")).scripter()
	s.write(files{"step.sh": "probe get http://" + host + " || sleep 600"})
	id := s.detach("step")
	var r reply
	eventually(t, "the denial", func() bool {
		r = s.client.call("wait", args{"task_id": id, "wait_secs": 0})
		return len(r.Denials) > 0
	})
	if r.Status != events.Running || r.Denials[0].Target != host {
		t.Errorf("wanted a running task that was refused %s:\n%s", host, r.text)
	}
	contains(t, r.text, r.Denials[0].Grant)
	r = s.client.call("cancel", args{"task_id": id})
	if len(r.Denials) != 1 {
		t.Errorf("wanted the one denial at the end:\n%s", r.text)
	}
}
