package console

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/gateway"
	"github.com/runclerk/runclerk/orchestrator/client"
)

const signInCookie = "runclerk_sign_in"

// errSignedOut asks for a sign-in, with no error message.
var errSignedOut = wire.Errorf(wire.Unauthorized, "")

// ForTeam returns the console of a team server, to be served behind [gateway.SameSite].
// The cookie holds a sign-in's secret, and never the token.
func ForTeam(config Config, gate *gateway.Gate) http.Handler {
	c := &console{Config: config, tokens: true}
	c.admit = func(r *http.Request) (*client.Client, context.Context, error) {
		cookie, _ := r.Cookie(signInCookie)
		if cookie == nil {
			return nil, nil, errSignedOut
		}
		pass, err := gate.AdmitSignIn(r.Context(), cookie.Value)
		if err != nil {
			return nil, nil, err
		}
		return pass.Client, pass.Life, nil
	}
	mux := c.routes()
	mux.HandleFunc("POST /sign-in", func(w http.ResponseWriter, r *http.Request) {
		v := &visit{console: c, w: w, r: r}
		secret, err := gate.SignIn(r.Context(), strings.TrimSpace(r.PostFormValue("token")))
		if err != nil {
			v.fail(err)
			return
		}
		v.setCookie(secret, int(wire.SignInTime.Seconds()))
		v.redirect(v.destination())
	})
	mux.HandleFunc("POST /sign-out", func(w http.ResponseWriter, r *http.Request) {
		v := &visit{console: c, w: w, r: r}
		if cookie, _ := r.Cookie(signInCookie); cookie != nil {
			if err := gate.SignOut(r.Context(), cookie.Value); err != nil {
				v.fail(fmt.Errorf("you are still signed in, so try again: %w", err))
				return
			}
		}
		v.setCookie("", -1)
		v.redirect("/")
	})
	mux.Handle("GET /sign-in", http.RedirectHandler("/", http.StatusSeeOther))
	return guarded(mux)
}

func (v *visit) setCookie(secret string, seconds int) {
	http.SetCookie(v.w, &http.Cookie{
		Name: signInCookie, Value: secret, Path: "/", MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: v.r.TLS != nil || strings.HasPrefix(v.r.Header.Get("Origin"), "https:"), // A proxy may end TLS.
	})
}

var ownPage = lazy.Regexp(`^(/\w+)*/?(\?[!-~]*)?$`)

// destination returns the page to show after signing in, which is never another site's.
func (v *visit) destination() string {
	next := v.r.PostFormValue("next")
	if v.r.Method == http.MethodGet {
		next = v.r.URL.RequestURI()
	}
	if !strings.HasPrefix(next, "/") || !ownPage().MatchString(next) {
		return "/"
	}
	return next
}

type signInPage struct {
	Problem, Next string
	// Linked is set if the visitor came from another site, so the browser may have a cookie that it did not send.
	Linked bool
}
