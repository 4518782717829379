package e2e

import (
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

func (w *world) sessions() (sessions []wire.Session) {
	w.t.Helper()
	for line := range strings.Lines(w.must("sessions", "--json")) {
		sessions = append(sessions, decode[wire.Session](w.t, line))
	}
	return sessions
}

func (w *world) listedSession(id string) wire.Session {
	w.t.Helper()
	for _, s := range w.sessions() {
		if s.ID == id {
			return s
		}
	}
	w.t.Fatalf("the session %s is not among %+v", id, w.sessions())
	return wire.Session{}
}

func TestSessionsSayWhatEachAgentDid(t *testing.T) {
	w := execWorld(t, "", files{"file": ""})
	first, second := w.with("RUNCLERK_SESSION=agent-one"), w.with("RUNCLERK_SESSION=agent-two")
	first.sh("true")
	first.sh("exit 3")
	sleeper := newSleeper()
	second.sh(string(sleeper) + " &")
	open := strings.TrimSpace(second.must("exec", "--detach", "-c", string(sleeper)))
	sleeper.await(t, 2)
	for range 5 {
		w.sh("true")
	}

	if s := w.listedSession("agent-one"); s.Commands != 2 || s.Failures != 1 || s.Client != "cli" || s.Dir != w.dir || !s.Last.After(s.First) || !s.Live {
		t.Errorf("got %+v", s)
	}
	if n := len(w.sessions()); n != 2+3 {
		t.Errorf("two sessions and five single commands are listed as %d", n)
	}
	if records := w.in("..").history("--session", "agent-o"); len(records) != 2 || records[0].Session != "agent-one" {
		t.Errorf("got %+v", records)
	}
	single := w.show("last")
	if records := w.history("--session", single.Session); len(records) != 1 || records[0].ID != single.ID {
		t.Errorf("the session of a single command has %+v", records)
	}
	w.fails("give more of its id", "history", "--session", "agent")
	w.fails("there is no session", "sessions", "end", "nobody")
	w.with("RUNCLERK_SESSION=a\x1b[2J").fails("not printable", "exec", "true")

	w.must("sessions", "end", "agent-t")
	if n, status := sleeper.count(), w.show(open).Status; n != 0 || status != events.Cancelled {
		t.Errorf("%d processes are left, and the open command is %s", n, status)
	}
	if w.listedSession("agent-two").Live || !w.listedSession("agent-one").Live {
		t.Errorf("after one was ended they are %+v", w.sessions())
	}
}

func TestAnMCPServerIsOneSession(t *testing.T) {
	w := execWorld(t, "", files{"file": ""})
	one, other := w.agent(), w.agent()
	contains(t, one.must("list", nil).text, "call exec")
	own := one.must("exec", args{"command": "echo kept >/tmp/file"}).Record
	contains(t, one.must("exec", args{"command": "cat /tmp/file"}).text, "kept")
	if got := other.must("logs", args{"task_id": "last"}).Record; got.Session != own.Session {
		t.Errorf("a session that has run nothing gets %+v as the last", got)
	}
	theirs := other.must("exec", args{"command": "test ! -e /tmp/file"}).Record
	if got := one.must("logs", args{"task_id": "last"}).Record; got.Session != own.Session || got.Session == theirs.Session {
		t.Errorf("the last of the session %s is %+v", own.Session, got)
	}
	contains(t, one.call("exec", args{"command": "true", "cwd": "nowhere"}).text, "there is no folder")
	contains(t, one.call("exec", args{"command": "true", "cwd": w.data}).text, "outside the sandbox")

	check(t, one.Close())
	eventually(t, "the session has ended with its server", func() bool { return !w.listedSession(own.Session).Live })
	if named := w.with("RUNCLERK_SESSION=named").agent().must("exec", args{"command": "true"}).Record; named.Session != "named" {
		t.Errorf("got %+v", named)
	}
}

func TestTokensSeeAndEndOnlyTheirSessions(t *testing.T) {
	c := newCrew(t, files{"runclerk.toml": "project = 'shop'\n[exec]\n"})
	c.commit()
	c.worker("one")
	c.bob.trust()
	id := strings.TrimSpace(c.alice.with("RUNCLERK_SESSION=hers").must("exec", "--detach", "sleep", "600"))
	c.member("carol", "agent").fails("needs a reviewer", "sessions", "end", "hers")
	stranger := c.member("dave", "reviewer", "--project", "bank")
	stranger.fails("there is no session", "sessions", "end", "hers")
	stranger.fails("there is no session", "history", "--session", id)
	if seen := stranger.sessions(); len(seen) > 0 || !c.alice.listedSession("hers").Live {
		t.Errorf("a token of another project sees %+v, and her own %+v", seen, c.alice.sessions())
	}
	c.bob.must("sessions", "end", "hers")
	c.alice.await(id, events.Cancelled)
}
