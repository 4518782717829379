package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/runclerk/runclerk/events/wire"
)

const (
	connectTimeout = 30 * time.Second
	// fallbackDelay is how long an address may stay silent before the next is tried beside it.
	fallbackDelay = 300 * time.Millisecond
)

func (p *Proxy) newUpstream() func(*url.URL) (*url.URL, error) {
	env := p.config.Env
	return (&httpproxy.Config{
		HTTPProxy:  cmp.Or(env["HTTP_PROXY"], env["http_proxy"]),
		HTTPSProxy: cmp.Or(env["HTTPS_PROXY"], env["https_proxy"]),
		NoProxy:    cmp.Or(env["NO_PROXY"], env["no_proxy"]),
	}).ProxyFunc()
}

// upstreamFor returns the caller's proxy for a destination, or nil.
// A tunnel has no scheme, so the port decides.
func (p *Proxy) upstreamFor(target wire.Destination) *url.URL {
	u := &url.URL{Scheme: "https", Host: target.String()}
	if target.Port == 80 {
		u.Scheme = "http"
	}
	upstream, _ := p.upstream()(u) // It fails only under CGI.
	return upstream
}

// connect opens a stream to the end of a route.
func (p *Proxy) connect(ctx context.Context, rt *route) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	switch {
	case rt.upstream == nil:
		conn, err = p.dialAny(ctx, rt.addresses, rt.target.Port)
	case rt.upstream.Scheme == "http" || rt.upstream.Scheme == "https":
		conn, err = p.dialHTTPProxy(ctx, rt)
	default:
		var socks proxy.Dialer
		socks, err = proxy.FromURL(rt.upstream, socksDialer{p.config.Dialer})
		if err == nil {
			conn, err = socks.(proxy.ContextDialer).DialContext(ctx, "tcp", rt.target.String())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w", rt.target, err)
	}
	return conn, nil
}

// socksDialer adds the method that package proxy's interface wants and never calls.
type socksDialer struct{ Dialer }

func (d socksDialer) Dial(network, address string) (net.Conn, error) {
	return d.DialContext(context.Background(), network, address)
}

// dialAny returns the first connection that succeeds. A [net.Dialer] does this only for a name,
// which it would resolve a second time.
func (p *Proxy) dialAny(ctx context.Context, addresses []netip.Addr, port uint16) (net.Conn, error) {
	type attempt struct {
		conn net.Conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	attempts := make(chan attempt)
	err := error(&net.AddrError{Err: "no address"})
	for pending := 0; pending > 0 || len(addresses) > 0; {
		var fallback <-chan time.Time
		if len(addresses) > 0 {
			address := netip.AddrPortFrom(addresses[0], port).String()
			addresses, fallback = addresses[1:], time.After(fallbackDelay)
			pending++
			go func() {
				conn, err := p.config.Dialer.DialContext(ctx, "tcp", address)
				select {
				case attempts <- attempt{conn, err}:
				case <-ctx.Done():
					if err == nil {
						conn.Close()
					}
				}
			}()
		}
		select {
		case a := <-attempts:
			if a.err == nil {
				return a.conn, nil
			}
			pending, err = pending-1, a.err
		case <-fallback:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, err
}

func (p *Proxy) dialHTTPProxy(ctx context.Context, rt *route) (net.Conn, error) {
	upstream, err := targetOf(rt.upstream)
	if err != nil {
		return nil, err
	}
	raw, err := p.config.Dialer.DialContext(ctx, "tcp", upstream.String())
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	conn := raw
	if rt.upstream.Scheme == "https" {
		conn = tls.Client(raw, &tls.Config{ServerName: upstream.Host})
	}
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Host: rt.target.String()}, Header: http.Header{}}
	if rt.upstream.User != nil {
		req.Header.Set("Proxy-Authorization", basicAuth(rt.upstream.User))
	}
	reader := bufio.NewReader(conn)
	var resp *http.Response
	err = req.Write(conn)
	if err == nil {
		resp, err = http.ReadResponse(reader, req) //nolint:bodyclose // What follows the header is the tunnel.
	}
	if err == nil && resp.StatusCode/100 != 2 {
		err = upstreamError(rt, resp)
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	return withBuffered(conn, reader), nil
}

// upstreamError describes the upstream proxy's refusal. It omits the proxy's own text, which may quote our credentials.
func upstreamError(rt *route, resp *http.Response) error {
	return fmt.Errorf("the upstream proxy %s answered %d %s", rt.upstream.Host, resp.StatusCode, http.StatusText(resp.StatusCode))
}
