package e2e

import (
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
)

var targeted = files{
	"runclerk.toml": "project = 'shop'\n[defaults]\nenv = ['TARGET']\n",
	"justfile":      recipes("aim:\n@echo \"at ${TARGET:-nothing}\""),
}

// runAgain presses the button, and returns the new execution's id.
func (v visitor) runAgain(id string, form url.Values) string {
	v.t.Helper()
	header, _ := v.expect(http.StatusSeeOther, http.MethodPost, "/executions/"+id+"/rerun", form)
	return path.Base(header.Get("Location"))
}

func TestARerunHasTheSameInputsOrSaysWhatDiffers(t *testing.T) {
	w := trustedWorld(t, targeted)
	w.with("TARGET=staging").must("run", "--timeout", "47s", "aim")
	first := w.show("last").ID
	wantSame := func(id string) {
		t.Helper()
		w.await(id, events.Succeeded)
		contains(t, w.must("show", id), "timeout 47s")
		contains(t, w.must("logs", id), "at staging")
	}
	console := enterConsole(t, w.with("TARGET=production").console())
	wantSame(console.runAgain(first, nil))
	if got := w.cli("rerun", first); strings.Contains(got.stderr, "differ") {
		t.Errorf("with nothing set, it says %q", got.stderr)
	}
	wantSame("last")
	if got := w.with("TARGET=production").cli("rerun", first); got.stdout != "at production\n" || !strings.Contains(got.stderr, "variables differ: TARGET") {
		t.Errorf("with another value, it gave %+v", got)
	}

	w.write(files{"runclerk.toml": "[defaults]\ntimeout = '20s'\n"})
	w.trust()
	before := len(w.history())
	_, page := console.expect(http.StatusOK, http.MethodPost, "/executions/"+first+"/rerun", nil)
	contains(t, page, "the config differs", "it was 47s, and is 20s", "variables differ: TARGET")
	if len(w.history()) != before {
		t.Error("it ran before the person had read what differs")
	}
	contains(t, w.must("logs", "-f", console.runAgain(first, url.Values{"anyway": {"yes"}})), "at nothing")
}

func TestRunAgainSaysThatUncommittedFilesMayDiffer(t *testing.T) {
	w := trustedWorld(t, targeted)
	w.commit()
	w.write(files{"draft": "one"})
	w.must("run", "aim")
	_, page := enterConsole(t, w.console()).expect(http.StatusOK, http.MethodPost, "/executions/"+w.show("last").ID+"/rerun", nil)
	contains(t, page, "both runs have uncommitted changes")
}

func TestARerunNeverHasAnotherActorsVariables(t *testing.T) {
	c := newCrew(t, targeted)
	c.worker("one")
	c.bob.trust()
	c.alice.with("TARGET=hers").must("run", "aim")
	first := c.alice.show("last").ID
	contains(t, c.alice.must("logs", "-f", c.alice.visitor().runAgain(first, nil)), "at hers")
	_, page := c.bob.visitor().expect(http.StatusOK, http.MethodPost, "/executions/"+first+"/rerun", nil)
	contains(t, page, "your own values of TARGET")
	if got := c.bob.cli("rerun", first); got.stdout != "at nothing\n" || !strings.Contains(got.stderr, "your own values of TARGET") {
		t.Errorf("bob's rerun gave %+v", got)
	}
}
