package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
)

const (
	// ConnectPath is where a team server takes WebSocket connections that carry NATS.
	ConnectPath = "/connect"
	// PrincipalHeader tells a client the name of its token.
	PrincipalHeader = "Runclerk-Principal"

	dialTimeout = 4 * time.Second
)

// Remote dials a team server. Each dial that it makes begins with the next of its URLs.
type Remote struct {
	URLs  []*url.URL
	Token string
	Roots *x509.CertPool // nil for the system's
	next  atomic.Int64
}

// Roots returns the system's authorities with those of a PEM file added. With no path it returns nil,
// which stands for the system's alone.
func Roots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading RUNCLERK_CA_FILE: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err == nil && !roots.AppendCertsFromPEM(content) {
		err = fmt.Errorf("RUNCLERK_CA_FILE is %s, which holds no certificate in PEM form", path)
	}
	return roots, err
}

// NewRemote reads URLs that are separated by commas.
func NewRemote(urls, token string) (*Remote, error) {
	r := &Remote{Token: strings.TrimSpace(token)}
	for text := range strings.SplitSeq(urls, ",") {
		u, err := url.Parse(strings.TrimSuffix(strings.TrimSuffix(strings.TrimSpace(text), "/"), "/mcp"))
		switch {
		case err != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http":
			return nil, errors.New("the server's address must be a URL with no password in it, such as https://runclerk.example.com:8470")
		case u.Scheme == "http" && !Loopback(u.Hostname()):
			return nil, fmt.Errorf("%s would carry your token and files in the clear: use https", u)
		}
		r.URLs = append(r.URLs, u)
	}
	if r.Token == "" {
		return nil, fmt.Errorf("there is no token for %s: run `runclerk login %[1]s`, or set RUNCLERK_TOKEN", r.URLs[0])
	}
	return r, nil
}

// Loopback reports whether a host is this machine's loopback interface.
func Loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

// Dial implements [Dialer].
func (r *Remote) Dial(ctx context.Context) (rpc.Peer, error) {
	peer, _, err := r.connect(ctx, nats.NoReconnect())
	return peer, err
}

// DialForGood returns a connection that reconnects, to any of the URLs, until it is closed. If the server later refuses
// the token, it calls refused.
func (r *Remote) DialForGood(ctx context.Context, refused func(error)) (conn *nats.Conn, principal string, err error) {
	peer, link, err := r.connect(ctx, nats.MaxReconnects(-1), nats.ReconnectBufSize(-1), nats.IgnoreAuthErrorAbort(),
		nats.CustomReconnectDelay(func(int) time.Duration { return 200 * time.Millisecond }))
	if err != nil {
		return nil, "", err
	}
	link.refused.Store(&refused)
	if len(r.URLs) > 1 {
		go link.watch(peer)
	}
	return peer.Conn, link.principal, nil
}

// A link gives a NATS connection its transport: first the one that was dialled, then new ones.
type link struct {
	remote    *Remote
	first     net.Conn
	current   atomic.Pointer[net.Conn]
	principal string
	refused   atomic.Pointer[func(error)]
}

func (l *link) InProcessConn() (conn net.Conn, err error) {
	conn, l.first = l.first, nil
	if conn == nil {
		conn, _, err = l.remote.socket(context.Background())
	}
	if err == nil {
		l.current.Store(new(conn))
	} else if refused := l.refused.Load(); refused != nil && wire.Is(err, wire.Unauthorized) {
		(*refused)(err)
	}
	return conn, err
}

// watch hangs up on a node through which no leader answers, so that the connection moves to another.
func (l *link) watch(peer rpc.Peer) {
	for err := error(nil); !errors.Is(err, nats.ErrConnectionClosed); time.Sleep(wire.ClaimInterval) {
		transport := *l.current.Load()
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		spare := context.AfterFunc(ctx, func() { transport.Close() }) // A stalled write holds up the call itself.
		_, err = rpc.Call(ctx, peer, wire.OpHello, wire.Greet())
		if ctx.Err() == nil && !errors.Is(err, nats.ErrNoResponders) {
			spare()
		}
		cancel()
	}
}

func (r *Remote) connect(ctx context.Context, options ...nats.Option) (peer rpc.Peer, l *link, err error) {
	l = &link{remote: r}
	if l.first, l.principal, err = r.socket(ctx); err != nil {
		return peer, nil, err
	}
	peer.Prefix = wire.API(l.principal)
	peer.Conn, err = nats.Connect("", append(options, nats.InProcessServer(l), nats.Token(r.Token), nats.CustomInboxPrefix(wire.Inbox(l.principal)),
		nats.Timeout(dialTimeout), nats.PingInterval(time.Second), nats.MaxPingsOutstanding(4), nats.FlusherTimeout(time.Minute),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))...)
	if err != nil {
		return peer, nil, wire.Errorf(wire.Unavailable, "the team server does not answer: %v", err)
	}
	return peer, l, nil
}

func (r *Remote) socket(ctx context.Context) (conn net.Conn, principal string, err error) {
	var failures []string
	for range r.URLs {
		u := r.URLs[int(r.next.Add(1)-1)%len(r.URLs)]
		conn, principal, err = r.socketTo(ctx, u)
		if !wire.Is(err, wire.Unavailable) {
			return conn, principal, err
		}
		failures = append(failures, err.Error())
	}
	return nil, "", wire.Errorf(wire.Unavailable, "%s", strings.Join(failures, "; "))
}

func (r *Remote) socketTo(ctx context.Context, u *url.URL) (net.Conn, string, error) {
	// Keep this short: a paused node costs the whole timeout in each round of reconnecting, while a worker's lease runs
	// out.
	ctx, cancel := context.WithTimeout(ctx, dialTimeout/time.Duration(min(len(r.URLs), 2)))
	defer cancel()
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: r.Roots, MinVersion: tls.VersionTLS12}}
	defer transport.CloseIdleConnections()
	ws, resp, err := websocket.Dial(ctx, u.JoinPath(ConnectPath).String(), &websocket.DialOptions{ //nolint:bodyclose // Dial does.
		HTTPHeader: http.Header{"Authorization": {"Bearer " + r.Token}},
		HTTPClient: &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	})
	if err == nil {
		return WebSocket(ws), resp.Header.Get(PrincipalHeader), nil
	}
	if bad := new(tls.CertificateVerificationError); errors.As(err, &bad) {
		return nil, "", fmt.Errorf("the certificate of %s is not trusted (%w): for a private authority, point RUNCLERK_CA_FILE at its certificate", u, bad.Err)
	}
	if resp == nil {
		return nil, "", wire.Errorf(wire.Unavailable, "cannot reach %s: %v", u, cmp.Or(errors.Unwrap(errors.Unwrap(err)), err))
	}
	said, _ := io.ReadAll(resp.Body) // Dial has kept the first of it.
	code := wire.InvalidRequest
	if resp.StatusCode == http.StatusUnauthorized {
		code = wire.Unauthorized
	} else if resp.StatusCode >= http.StatusInternalServerError {
		code = wire.Unavailable
	}
	return nil, "", wire.Errorf(code, "%s says %s: %s", u, resp.Status, display.Clip(strings.TrimSpace(string(said)), 300))
}

// WebSocket returns a WebSocket as a stream of bytes.
func WebSocket(ws *websocket.Conn) net.Conn {
	return abrupt{websocket.NetConn(context.Background(), ws, websocket.MessageBinary), ws}
}

// abrupt closes without the closing handshake, which waits for a peer that may be gone.
type abrupt struct {
	net.Conn
	ws *websocket.Conn
}

func (a abrupt) Close() error {
	defer a.Conn.Close()
	return a.ws.CloseNow()
}
