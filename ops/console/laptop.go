package console

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"sync/atomic"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/gateway"
	"github.com/runclerk/runclerk/orchestrator/client"
)

const (
	sessionCookie = "runclerk_session"
	needsLink     = "This console opens only with its one-time link, and each link works once. Press Enter where `runclerk console` runs to get a new one."
)

// A Laptop is the console on loopback, with the rights of whoever started it.
//
// Every local user can reach the port, so a browser needs a cookie that only a one-time link gives. A browser sends a
// host's cookies to all its ports, so this one is limited to a path that is as secret as the cookie itself. No answer
// to a stranger reveals that path.
type Laptop struct {
	http.Handler
	code atomic.Pointer[string] // of the link that is yet to be used
}

// ForLaptop returns a console that acts through one client.
func ForLaptop(config Config, owner *client.Client) *Laptop {
	l, session := new(Laptop), rand.Text()
	c := &console{Config: config, base: "/" + rand.Text()}
	c.admit = func(r *http.Request) (*client.Client, context.Context, error) {
		if cookie, _ := r.Cookie(sessionCookie); cookie == nil || !same(cookie.Value, session) {
			return nil, nil, wire.Errorf(wire.Unauthorized, needsLink)
		}
		return owner, config.Stopping, nil
	}
	mux := http.NewServeMux()
	mux.Handle(c.base+"/", http.StripPrefix(c.base, c.routes()))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		code := l.code.Load()
		if r.Method != http.MethodGet || code == nil || !same(r.URL.Query().Get("code"), *code) || !l.code.CompareAndSwap(code, nil) {
			http.Error(w, needsLink, http.StatusUnauthorized)
			return
		}
		http.SetCookie(w, &http.Cookie{Name: sessionCookie, Value: session, Path: c.base + "/", HttpOnly: true, SameSite: http.SameSiteStrictMode})
		// After a redirect the browser would hold the cookie back, if the link was on another site's page.
		w.Header().Set("Refresh", "0; url="+c.base+"/")
		(&visit{console: c, w: w, r: r}).write(http.StatusOK, "entering", "Opening", nil)
	})
	l.Handler = gateway.SameSite(func(string) bool { return false }, guarded(mux))
	return l
}

// NewLink returns the path of a link that lets one browser in. Any earlier one stops working.
func (l *Laptop) NewLink() string {
	code := rand.Text()
	l.code.Store(&code)
	return "/?code=" + code
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
