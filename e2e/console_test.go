package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/runclerk/runclerk/events"
)

const consoleApprovals = "project = 'shop'\n[tasks.deploy]\napproval = true\nnetwork = ['deploy.example.com']\n"

func TestConsoleTakesAReviewerFromSignInToReplay(t *testing.T) {
	c := newCrew(t, files{"runclerk.toml": consoleApprovals, "justfile": recipes("deploy:\n@cat version.txt"), "version.txt": "one\n"})
	gates := c.gate()
	c.worker("w1", "--allow", "paths")
	b := newBrowser(t)

	b.signIn(member{url: c.url, token: "wrong"}, "/review")
	b.shows("[role=alert]", "unknown, expired or revoked")
	b.submit("[name=token]", c.bob.token)
	b.shows("#configs", "No config waits for trust")
	if cookies := b.eval("document.cookie"); cookies != "" {
		t.Errorf("scripts can read %q", cookies)
	}

	c.alice.fails(c.url+"/review", "run", "deploy")
	b.submit("#configs a")
	contains(t, b.text("main"), "never trusted", "alice was refused deploy", "+    @cat version.txt", "network deploy.example.com")
	b.submit("#trust")
	b.shows(".status", "trusted")
	b.open(c.url + "/review")
	b.shows("#configs", "No config waits for trust")

	c.write(files{"version.txt": "two\n"})
	deploy := c.alice.detach("deploy")
	b.shows("#nav .badge", "1")
	b.submit("#approvals a")
	contains(t, b.text("#notes"), "version.txt", "+two", "network deploy.example.com")
	b.submit("#approve")
	b.shows("#heading", "succeeded")
	b.shows("#lines", "two")
	b.shows("#timeline", "approved by bob")

	b.submit("#rerun")
	b.shows("#heading", "a rerun of "+deploy[18:])
	b.submit("#approve")
	b.shows("[role=alert]", "never approves its own request")
	b.submit("main a")
	b.submit("#reject")
	b.shows("#heading", "rejected")

	b.open(c.url + "/?task=gated")
	b.shows("#list", "No execution matches")
	c.alice.detach("gated", "first")
	b.submit("#list .task a")
	b.shows("#lines", "before")
	b.shows("#heading", "running")
	b.eval("window.stayed = true")
	gates.write(files{"first": ""})
	b.shows("#lines", "before\nafter")
	b.shows("#heading", "succeeded")
	b.until("window.stayed")

	b.tabTo("#slider")
	b.keys(kb.Home)
	b.until(element("#lines") + ".innerText == '' && " + element("#timeline .later"))
	b.keys(strings.Repeat(kb.ArrowRight, 2))
	b.until(element("#slider") + ".value >= " + element("#slider") + ".max / 50")
	b.tabTo("#play")
	b.keys(kb.Enter)
	b.shows("#lines", "before\nafter")
	b.keys("/")
	b.until("document.activeElement.name == 'q'")
	b.submit("[name=q]", kb.Backspace, "AFT") // Unlike a keyboard, chromedp types a key that the page has taken.
	b.shows("#matches", "2  after")

	b.open(c.url + "/executions/" + c.alice.detach("gated", "never"))
	b.shows("#heading", "running")
	b.submit("#cancel")
	b.shows("#heading", "cancelled")

	b.open(c.url + "/audit?show=trust")
	b.shows("#events", "trusted")
	b.submit("#verify")
	b.shows("#verification", "Verified: all")

	b.open(c.url + "/workers")
	b.shows("#workers", "w1")
	c.must("token", "revoke", "bob")
	b.shows("h1", "Sign in")
}

func TestConsoleKeepsTextAsText(t *testing.T) {
	const markup = "<img src=x onerror=window.injected=1>"
	const hostile = markup + "\x1b[2J\u202e"
	const shown = markup + `\x1b[2J\u202e`
	c := newCrew(t, files{
		"runclerk.toml": consoleApprovals,
		"justfile":      "set positional-arguments\n# " + markup + "\n" + recipes("deploy word:\n@printf '\\033[31mred\\033[0m %s\\n' \"$1\""),
		"mise.toml":     "[tasks.'" + markup + "']\nrun = 'true'\ndescription = '" + markup + "'\n",
	})
	c.worker("w1")
	b := newBrowser(t)
	stays := func(selector, text string) {
		t.Helper()
		b.shows(selector, text)
		if b.eval("window.injected || "+element("main img")) != "null" {
			t.Errorf("%s became markup", selector)
		}
	}
	c.alice.fails("not trusted", "run", hostile)
	b.signIn(c.bob, "/review")
	stays("#configs", shown)
	b.submit("#configs a")
	stays(".file .muted", markup)
	b.submit("#trust")

	c.write(files{hostile: hostile + "\n"})
	id := c.alice.detach("deploy", hostile)
	b.open(c.url + "/executions/" + id)
	stays("h1", shown)
	stays(".file:has(.diff) summary", shown)
	stays(".diff", "+"+shown)
	c.bob.must("approve", "--yes", id)
	stays("#lines", "red "+shown) // as it arrives live
	b.open(c.url + "/executions/" + id)
	stays("#lines", "red "+shown)
	b.until("getComputedStyle(" + element("#lines .ink") + ").color != getComputedStyle(" + element("#lines") + ").color")
	b.submit("[name=q]", "<img")
	stays("#matches", markup)
	for _, path := range []string{"/", "/audit"} {
		b.open(c.url + path)
		stays("table", shown)
	}
}

// console starts `runclerk console`, and returns its one-time link.
func (w *world) console() (link string) {
	w.t.Helper()
	s := w.service("console")
	s.until("it prints its link", func() bool {
		link = regexp.MustCompile(`http://127\.0\.0\.1:\d+/\?code=\w{26}`).FindString(s.log())
		return link != ""
	})
	return link
}

func TestConsoleOnALaptop(t *testing.T) {
	w := newWorld(t, files{"justfile": recipes("count:\n@seq 30000")})
	b := newBrowser(t)
	b.open(w.console())
	b.shows("#list", "Nothing has run yet")

	w.trust()
	w.write(files{"justfile": w.read("justfile") + "# edited\n"})
	w.fails("not trusted", "run", "count")
	b.submit("#nav [href$=review]")
	b.submit("#configs a")
	b.shows(".diff", "+# edited")
	w.write(files{"justfile": w.read("justfile") + "# and again\n"})
	b.submit("#trust")
	b.shows("[role=alert]", "changed while it was being reviewed")
	b.submit("main a")
	b.submit("#configs a")
	b.submit("#trust")

	w.await(w.detach("count"), events.Succeeded)
	b.submit("#nav a")
	b.submit("#list .task a")
	for b.eval(element("#earlier")+".hidden") == "false" {
		start := b.eval(element("#screen") + ".dataset.start")
		b.tabTo("#earlier")
		b.keys(kb.Enter)
		b.until(element("#screen") + ".dataset.start < " + start)
	}
	if got := b.eval(element("#lines") + ".textContent"); got != w.must("logs", "last") {
		t.Errorf("paging back gave %d bytes that are not the output", len(got))
	}
	b.submit("#rerun")
	b.shows("#heading", "a rerun of")
	b.shows("#heading", "succeeded")
}
