package e2e

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/runclerk/runclerk/events"
)

// A visitor speaks to a console without a browser, and follows no redirect.
type visitor struct {
	t           *testing.T
	url, cookie string
}

// begin returns a reply whose body is yet to be read. headers are pairs of a name and a value.
func (v visitor) begin(method, path string, form url.Values, headers ...string) *http.Response {
	v.t.Helper()
	req, err := http.NewRequestWithContext(v.t.Context(), method, v.url+path, strings.NewReader(form.Encode()))
	check(v.t, err)
	headers = append(headers, "Cookie", v.cookie, "Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultTransport.RoundTrip(req)
	check(v.t, err)
	return resp
}

func (v visitor) expect(status int, method, path string, form url.Values, headers ...string) (http.Header, string) {
	v.t.Helper()
	resp := v.begin(method, path, form, headers...)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	check(v.t, err)
	if resp.StatusCode != status {
		v.t.Errorf("%s %s %q gave %s, and should give %d:\n%.3000s", method, path, headers, resp.Status, status, body)
	}
	return resp.Header, string(body)
}

func (v visitor) get(status int, path string) string {
	v.t.Helper()
	_, body := v.expect(status, http.MethodGet, path, nil)
	return body
}

func (v visitor) keep(header http.Header) visitor {
	v.t.Helper()
	contains(v.t, header.Get("Set-Cookie"), "HttpOnly", "SameSite=Strict")
	v.cookie, _, _ = strings.Cut(header.Get("Set-Cookie"), ";")
	return v
}

func (m member) visitor() visitor {
	m.t.Helper()
	v := visitor{t: m.t, url: m.url}
	header, _ := v.expect(http.StatusSeeOther, http.MethodPost, "/sign-in", url.Values{"token": {m.token}})
	return v.keep(header)
}

// enterConsole uses a one-time link.
func enterConsole(t *testing.T, link string) visitor {
	t.Helper()
	header, _ := visitor{t: t, url: link}.expect(http.StatusOK, http.MethodGet, "", nil)
	origin, _, _ := strings.Cut(link, "/?")
	cookie, err := http.ParseSetCookie(header.Get("Set-Cookie"))
	check(t, err)
	return visitor{t: t, url: origin + strings.TrimSuffix(cookie.Path, "/")}.keep(header)
}

func TestConsoleGivesEachTokenItsOwnRights(t *testing.T) {
	c := newCrew(t, files{"runclerk.toml": consoleApprovals, "justfile": recipes("deploy:\n@echo out; echo err >&2")})
	c.worker("w1")
	c.bob.trust()
	id := c.alice.detach("deploy")
	page := "/executions/" + id
	stranger, alice, bob := visitor{t: t, url: c.url}, c.alice.visitor(), c.bob.visitor()
	otherAgent, outsider := c.member("carol", "agent").visitor(), c.member("dan", "reviewer", "--project", "other").visitor()

	for _, path := range []string{"/", "/live", "/review", "/workers", "/audit", page, page + "/output", page + "/live", page + "/download"} {
		if strings.Contains(stranger.get(http.StatusUnauthorized, path), "deploy") {
			t.Errorf("a stranger learns the task from %s", path)
		}
	}
	for _, path := range []string{page, page + "/output", page + "/download"} {
		outsider.get(http.StatusNotFound, path)
	}
	contains(t, outsider.get(http.StatusOK, "/"), "Nothing has run yet")
	stranger.expect(http.StatusUnauthorized, http.MethodPost, page+"/approve", nil)
	outsider.expect(http.StatusNotFound, http.MethodPost, page+"/approve", nil)
	for _, path := range []string{page + "/approve", page + "/reject", page + "/cancel", "/audit"} {
		otherAgent.expect(http.StatusForbidden, http.MethodPost, path, nil)
	}
	_, body := alice.expect(http.StatusForbidden, http.MethodPost, page+"/approve", nil)
	contains(t, body, "needs a reviewer or admin token")

	for _, headers := range [][]string{
		{"Origin", "https://elsewhere.example"}, {"Origin", "null"}, {"Host", "elsewhere.example"},
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"},
	} {
		bob.expect(http.StatusForbidden, http.MethodPost, page+"/approve", nil, headers...)
		bob.expect(http.StatusForbidden, http.MethodGet, page+"/download", nil, headers...)
	}
	bob.get(http.StatusNotFound, page+"/approve")
	if status := c.bob.show(id).Status; status != events.AwaitingApproval {
		t.Fatalf("it is %s, and no reviewer has decided", status)
	}
	header, _ := bob.expect(http.StatusOK, http.MethodGet, page, nil, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document")
	contains(t, header.Get("Content-Security-Policy"), "default-src 'none'", "script-src 'self';", "style-src 'self';", "frame-ancestors 'none'")
	for next, want := range map[string]string{"/?task=a": "/?task=a", "//elsewhere.example": "/", `/\elsewhere.example`: "/", "https://elsewhere.example": "/"} {
		form := url.Values{"token": {c.bob.token}, "next": {next}}
		header, _ := stranger.expect(http.StatusSeeOther, http.MethodPost, "/sign-in", form, "Origin", strings.Replace(c.url, "http", "https", 1))
		contains(t, header.Get("Set-Cookie"), "Secure")
		if header.Get("Location") != want {
			t.Errorf("signing in for %q leads to %q", next, header.Get("Location"))
		}
	}

	bob.expect(http.StatusSeeOther, http.MethodPost, page+"/approve", nil)
	c.bob.reaches(id, events.Succeeded)
	if got := alice.get(http.StatusOK, page+"/download?stream=stderr"); got != "err\n" {
		t.Errorf("stderr downloads as %q", got)
	}
	contains(t, bob.get(http.StatusOK, page+"?q=ER"), "<mark>er</mark>r")
	contains(t, bob.get(http.StatusOK, "/?status=nonsense"), "is not a status")
	contains(t, bob.get(http.StatusOK, "/?since=soon"), "is not a time")

	c.write(files{"justfile": c.read("justfile") + "# edited\n"})
	c.alice.must("push")
	_, config, _ := strings.Cut(bob.get(http.StatusOK, "/review"), `href="/review/`)
	config, _, _ = strings.Cut("/review/"+config, `"`)
	contains(t, bob.get(http.StatusOK, config), "alice pushed it", "# edited")
	alice.expect(http.StatusForbidden, http.MethodPost, config, nil)

	alice.get(http.StatusForbidden, config)

	// A laptop's console shows the team server, with the laptop's token.
	laptop := enterConsole(t, c.alice.console())
	contains(t, laptop.get(http.StatusOK, "/"), id)
	laptop.expect(http.StatusForbidden, http.MethodPost, config, nil)

	// A sign-in is in the log, and so outlasts the process.
	c.server.stop(syscall.SIGKILL)
	c.start()
	contains(t, bob.get(http.StatusOK, "/"), id)
}

func TestConsoleLinkWorksOnceAndAStalledBrowserHoldsNoTaskUp(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes("flood:\n@until [ -e go ]; do sleep 0.05; done; yes '<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<' | head -c 33000000; echo the end")})
	link := w.console()
	origin, code, _ := strings.Cut(link, "/?")
	stranger := visitor{t: t, url: origin}
	stranger.get(http.StatusUnauthorized, "/?code=")
	stranger.expect(http.StatusForbidden, http.MethodGet, "/?"+code, nil, "Host", "elsewhere.example")
	owner := enterConsole(t, link)
	secretPath := strings.TrimPrefix(owner.url, origin)
	if len(secretPath) < 26 || strings.Contains(stranger.get(http.StatusUnauthorized, "/?"+code), secretPath) {
		t.Errorf("other ports could get the cookie, whose path is %q", secretPath)
	}
	stranger.get(http.StatusUnauthorized, secretPath+"/")

	id := w.detach("flood")
	live := owner.begin(http.MethodGet, "/executions/"+id+"/live", nil)
	defer live.Body.Close()
	w.write(files{"go": ""})
	w.await(id, events.Succeeded)
	if page := owner.get(http.StatusOK, "/executions/"+id); !strings.Contains(page, "the end\n") || len(page) > 1<<20 {
		t.Errorf("its page has %d bytes, and should have only the tail", len(page))
	}
}
