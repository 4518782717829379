// Package console is runclerk's web console. It shows what the orchestrator answers to the visitor's own client, and
// passes on their requests. It must decide nothing: as for the CLI, the orchestrator decides whether a visitor may see,
// approve or trust something.
package console

import (
	"context"
	"embed"
	"html/template"
	"net/http"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

//go:embed templates static
var files embed.FS

// Config describes a console.
type Config struct {
	// Stopping ends the streams that browsers hold open.
	Stopping context.Context
}

type console struct {
	Config
	base   string // the path that all its pages lie under, with no final slash
	tokens bool   // visitors sign in with a token
	// admit returns a visitor's client, and a context that ends when their rights do.
	admit   func(*http.Request) (*client.Client, context.Context, error)
	pages   *template.Template
	trusted trustMemory
}

// A visit is one request of someone who has been admitted.
type visit struct {
	*console
	w      http.ResponseWriter
	r      *http.Request
	client *client.Client
	status wire.Status // set for pages, and not for streams
}

func call[Req, Resp any](v *visit, op wire.Op[Req, Resp], req Req) (Resp, error) {
	return client.Call(v.r.Context(), v.client, op, req)
}

func (c *console) routes() *http.ServeMux {
	c.pages, c.trusted = parseTemplates(c.base), newTrustMemory()
	mux := http.NewServeMux()
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	for pattern, handle := range map[string]func(*visit) error{
		"GET /{$}":                      page((*visit).executions),
		"GET /executions/{id}":          page((*visit).execution),
		"GET /executions/{id}/output":   (*visit).output,
		"GET /executions/{id}/live":     (*visit).followOutput,
		"GET /executions/{id}/download": (*visit).download,
		"POST /executions/{id}/approve": page((*visit).approve),
		"GET /executions/{id}/rest":     page((*visit).runRest),
		"POST /executions/{id}/rest":    page((*visit).runRest),
		"POST /executions/{id}/reject":  page(steer(wire.OpReject)),
		"POST /executions/{id}/cancel":  page(steer(wire.OpCancel)),
		"POST /executions/{id}/rerun":   page((*visit).rerun),
		"GET /review":                   page((*visit).review),
		"GET /review/{event}":           page((*visit).config),
		"POST /review/{event}":          page((*visit).trust),
		"GET /review/{event}/rest":      page((*visit).configRest),
		"POST /review/{event}/rest":     page((*visit).configRest),
		"GET /workers":                  page((*visit).workers),
		"GET /audit":                    page((*visit).audit),
		"POST /audit":                   page((*visit).audit),
		"GET /live":                     (*visit).followStatus,
		"/": page(func(*visit) error {
			return wire.Errorf(wire.NotFound, "the console has no page at this address")
		}),
	} {
		mux.Handle(pattern, c.admitted(handle))
	}
	return mux
}

func (c *console) admitted(handle func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		v := &visit{console: c, w: w, r: r.WithContext(ctx)}
		caller, life, err := c.admit(r)
		v.client = caller
		if err == nil {
			defer context.AfterFunc(life, cancel)()
			err = handle(v)
		}
		if err != nil {
			v.fail(err)
		}
	}
}

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// guarded lets another site link to the console, and do nothing else with it.
func guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		if fromElsewhere(r) && (r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document") {
			http.Error(w, "requests from other sites are refused", http.StatusForbidden)
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, 16<<10)
		next.ServeHTTP(w, r)
	})
}

// fromElsewhere reports whether a request comes from another origin. Unlike cookies, it treats another port of the same
// host as another origin.
func fromElsewhere(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return site == "cross-site" || site == "same-site"
}
