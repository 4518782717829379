// Package gateway is a team server's one port. It checks who is calling and from where, and passes
// each request on: to MCP, to the console, or as a connection to the broker. It grants nothing
// itself: whatever is behind it acts with the caller's own token.
package gateway

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/coder/websocket"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// Config describes a gateway.
type Config struct {
	Gate *Gate
	// Bridge carries a connection to the broker, until either end closes it.
	Bridge func(net.Conn)
	// MCP finds the caller's client in each request's context.
	MCP http.Handler
	// Console serves every other path, and checks its own sign-ins.
	Console http.Handler
	// KnowsHost reports whether the server goes by a name. Addresses and localhost always pass.
	KnowsHost func(string) bool
	// Healthy and Ready return why the node is not. Ready also returns the problems that let work go on.
	Healthy func(context.Context) error
	Ready   func(context.Context) (wire.Health, error)
}

// New returns the handler of the port.
func New(config Config) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/mcp", config.bearer(func(w http.ResponseWriter, r *http.Request, pass *Pass) {
		config.MCP.ServeHTTP(w, r.WithContext(client.NewContext(r.Context(), pass.Client)))
	}))
	mux.Handle("GET "+client.ConnectPath, config.bearer(config.connect))
	if config.Console != nil {
		mux.Handle("/", config.Console)
	}
	// Probes may use any host name, since they learn nothing private.
	outer := http.NewServeMux()
	outer.Handle("GET /healthz", probe(func(ctx context.Context) (wire.Health, error) { return wire.Health{}, config.Healthy(ctx) }))
	outer.Handle("GET /readyz", probe(config.Ready))
	outer.Handle("/", SameSite(config.KnowsHost, mux))
	return outer
}

// SameSite refuses requests that another site's page makes a browser send. It checks the Origin header, and checks the
// host name against DNS rebinding.
func SameSite(knowsHost func(string) bool, next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
		if _, err := netip.ParseAddr(host); err != nil && host != "localhost" && !knowsHost(host) {
			http.Error(w, fmt.Sprintf("this server does not go by the name %.100q: its operator can add that with --url", host), http.StatusForbidden)
			return
		}
		if origin := r.Header.Get("Origin"); origin != "" {
			if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, r.Host) {
				http.Error(w, "requests from other origins are refused", http.StatusForbidden)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// bearer authenticates a request by its bearer token, and cancels the request if the token expires or is revoked.
func (c Config) bearer(next func(http.ResponseWriter, *http.Request, *Pass)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		var pass *Pass
		var err error = wire.Errorf(wire.Unauthorized, "send a runclerk token in the header Authorization: Bearer TOKEN")
		token = strings.TrimSpace(token)
		if strings.EqualFold(scheme, "Bearer") && token != "" {
			pass, err = c.Gate.Admit(r.Context(), token)
		}
		if wire.Is(err, wire.Unauthorized) {
			w.Header().Set("WWW-Authenticate", `Bearer realm="runclerk"`)
			http.Error(w, err.Error(), http.StatusUnauthorized)
			return
		} else if err != nil {
			w.Header().Set("Retry-After", "1")
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(pass.Life, cancel)()
		next(w, r.WithContext(ctx), pass)
	})
}

func (c Config) connect(w http.ResponseWriter, r *http.Request, pass *Pass) {
	// A node that is cut off from its cluster sends the caller on to the next.
	if _, err := c.Ready(r.Context()); wire.Is(err, wire.Unavailable) {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set(client.PrincipalHeader, pass.Name)
	ws, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered.
	}
	conn := client.WebSocket(ws)
	defer context.AfterFunc(pass.Life, func() { conn.Close() })()
	c.Bridge(conn)
}

// probe answers 200 unless work has stopped, since a load balancer sends no traffic to a node that fails it.
func probe(check func(context.Context) (wire.Health, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		health, err := check(r.Context())
		if err != nil {
			http.Error(w, string(wire.AsError(err).Code), http.StatusServiceUnavailable)
			return
		}
		for _, part := range wire.Parts() {
			if slices.ContainsFunc(health.Problems, func(p wire.Problem) bool { return p.Part == part }) {
				fmt.Fprintln(w, "degraded:", part)
			}
		}
		if len(health.Problems) == 0 {
			fmt.Fprintln(w, "ok")
		}
	})
}
