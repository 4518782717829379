package console

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/gateway"
	"github.com/runclerk/runclerk/orchestrator/client"
)

const (
	tokenCookie = "runclerk_token"
	signInTime  = 12 * time.Hour
)

// errSignedOut asks for a sign-in, and blames nothing.
var errSignedOut = wire.Errorf(wire.Unauthorized, "")

// ForTeam returns the console of a team server, to be served behind [gateway.SameSite].
// The cookie holds the token itself: so a sign-in is good on every node, and ends with the token.
func ForTeam(config Config, gate *gateway.Gate) http.Handler {
	c := &console{Config: config, tokens: true}
	c.admit = func(r *http.Request) (*client.Client, context.Context, error) {
		cookie, _ := r.Cookie(tokenCookie)
		if cookie == nil {
			return nil, nil, errSignedOut
		}
		pass, err := gate.Admit(r.Context(), cookie.Value)
		if err != nil {
			return nil, nil, err
		}
		return pass.Client, pass.Life, nil
	}
	mux := c.routes()
	mux.HandleFunc("POST /sign-in", func(w http.ResponseWriter, r *http.Request) {
		v, token := &visit{console: c, w: w, r: r}, strings.TrimSpace(r.PostFormValue("token"))
		if _, err := gate.Admit(r.Context(), token); err != nil {
			v.fail(err)
			return
		}
		v.setToken(token, int(signInTime.Seconds()))
		v.redirect(v.destination())
	})
	mux.HandleFunc("POST /sign-out", func(w http.ResponseWriter, r *http.Request) {
		v := &visit{console: c, w: w, r: r}
		v.setToken("", -1)
		v.redirect("/")
	})
	mux.Handle("GET /sign-in", http.RedirectHandler("/", http.StatusSeeOther))
	return guarded(mux)
}

func (v *visit) setToken(token string, seconds int) {
	http.SetCookie(v.w, &http.Cookie{
		Name: tokenCookie, Value: token, Path: "/", MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: v.r.TLS != nil || strings.HasPrefix(v.r.Header.Get("Origin"), "https:"), // A proxy may end TLS.
	})
}

var ownPage = regexp.MustCompile(`^(/\w+)*/?(\?[!-~]*)?$`)

// destination returns the page to show after signing in, which is never another site's.
func (v *visit) destination() string {
	next := v.r.PostFormValue("next")
	if v.r.Method == http.MethodGet {
		next = v.r.URL.RequestURI()
	}
	if !strings.HasPrefix(next, "/") || !ownPage.MatchString(next) {
		return "/"
	}
	return next
}

type signInPage struct {
	Problem, Next string
	// Linked is set where the browser may have a cookie, and held it back since another site sent it here.
	Linked bool
}
