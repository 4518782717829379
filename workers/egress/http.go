package egress

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/runclerk/runclerk/events/wire"
)

type routeKey struct{}

func routeOf(ctx context.Context) *route { return ctx.Value(routeKey{}).(*route) }

func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	if p.password != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get("Proxy-Authorization")), []byte(basicAuth(url.UserPassword("runclerk", p.password)))) != 1 {
		w.Header().Set("Proxy-Authenticate", `Basic realm="runclerk"`)
		fail(w, http.StatusProxyAuthRequired, errors.New("this proxy needs the password that is in HTTP_PROXY"))
		return
	}
	target, err := targetOf(r.URL)
	if err != nil {
		fail(w, http.StatusBadRequest, err)
		return
	}
	if r.Method == http.MethodTrace {
		// An upstream proxy would echo the request, with our credentials for it.
		fail(w, http.StatusMethodNotAllowed, errors.New("the proxy does not pass TRACE on"))
		return
	}
	rt, err := p.admit(r.Context(), target)
	if _, refused := errors.AsType[*refusal](err); refused {
		fail(w, http.StatusForbidden, err)
		return
	}
	switch {
	case err != nil:
		fail(w, http.StatusBadGateway, err)
	case r.Method == http.MethodConnect:
		p.tunnel(w, rt)
	default:
		p.relay().ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), routeKey{}, rt)))
	}
}

func fail(w http.ResponseWriter, status int, err error) {
	http.Error(w, "runclerk: "+err.Error(), status)
}

// targetOf returns the one host and port that a URL, or the authority of a CONNECT, names.
func targetOf(u *url.URL) (wire.Destination, error) {
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	target, err := wire.ParseDestination(net.JoinHostPort(u.Hostname(), port))
	if err != nil || target.Wildcard() {
		return target, fmt.Errorf("the proxy needs a host and port to connect to, not %.300q", u.Host)
	}
	return target, nil
}

func basicAuth(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}

func (p *Proxy) tunnel(w http.ResponseWriter, rt *route) {
	// Not the request's context: that ends when a client that has sent everything half-closes.
	far, err := p.connect(p.ctx, rt)
	if err != nil {
		fail(w, http.StatusBadGateway, err)
		return
	}
	defer far.Close()
	task, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer task.Close()
	if _, err := io.WriteString(task, "HTTP/1.1 200 Connection established\r\n\r\n"); err == nil {
		p.join(withBuffered(task, buffered.Reader), far, p.inFlight.begin())
	}
}

// newTransport returns a transport for requests whose context holds their route.
func (p *Proxy) newTransport() *http.Transport {
	return &http.Transport{
		Proxy: func(r *http.Request) (*url.URL, error) { return routeOf(r.Context()).upstream, nil },
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			rt := routeOf(ctx)
			if rt.upstream != nil {
				return p.config.Dialer.DialContext(ctx, "tcp", address)
			}
			return p.connect(ctx, rt)
		},
		DisableCompression:  true,
		MaxIdleConns:        64,
		MaxIdleConnsPerHost: 16,
	}
}

func (p *Proxy) newRelay() *httputil.ReverseProxy {
	transport := p.newTransport()
	context.AfterFunc(p.ctx, transport.CloseIdleConnections)
	return &httputil.ReverseProxy{
		// Pass the query on unchanged, even if Go cannot parse it.
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport:     transport,
		FlushInterval: -1,
		ModifyResponse: func(resp *http.Response) error {
			rt := routeOf(resp.Request.Context())
			if resp.StatusCode == http.StatusProxyAuthRequired && rt.upstream != nil {
				return upstreamError(rt, resp)
			}
			p.registry.noteRedirect(rt.target, resp)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { fail(w, http.StatusBadGateway, err) },
		ErrorLog:     slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
}
