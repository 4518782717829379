package e2e

import (
	"bufio"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/runclerk/runclerk/events"
)

func TestSigningOutEndsTheSignInOnTheServer(t *testing.T) {
	c := newCrew(t, nil)
	gates := c.gate()
	c.worker("one", "--allow", "paths")
	c.bob.trust()
	id := c.alice.detach("gated", "a")
	c.alice.reaches(id, events.Running)
	desk, phone := c.bob.visitor(), c.bob.visitor()

	// The cookie is not the token, and cannot stand for it.
	_, secret, _ := strings.Cut(desk.cookie, "=")
	stranger := visitor{t: t, url: c.url}
	stranger.expect(http.StatusUnauthorized, http.MethodPost, "/mcp", nil, "Authorization", "Bearer "+secret)
	stranger.expect(http.StatusUnauthorized, http.MethodPost, "/sign-in", url.Values{"token": {secret}})
	visitor{t: t, url: c.url, cookie: strings.Replace(desk.cookie, secret, c.bob.token, 1)}.get(http.StatusUnauthorized, "/")

	window := desk.begin(http.MethodGet, "/executions/"+id+"/live", nil)
	defer window.Body.Close()
	stream := bufio.NewReader(window.Body)
	_, err := stream.ReadString('\n')
	check(t, err)
	desk.expect(http.StatusSeeOther, http.MethodPost, "/sign-out", nil)
	_, err = io.Copy(io.Discard, stream) // It ends although the task goes on.
	check(t, err)
	contains(t, desk.get(http.StatusUnauthorized, "/"), "your sign-in has ended")
	gates.write(files{"a": ""})
	c.alice.reaches(id, events.Succeeded)

	c.server.stop(syscall.SIGKILL)
	c.start()
	desk.get(http.StatusUnauthorized, "/")
	contains(t, phone.get(http.StatusOK, "/audit?show=tokens"), "signed-in", "signed-out")
	c.must("token", "revoke", "bob")
	phone.get(http.StatusUnauthorized, "/")
}
