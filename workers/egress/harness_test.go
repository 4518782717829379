package egress_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/runclerk/runclerk/workers/egress"
)

// publicAddress stands for the internet. Only a world ever sees it dialled.
var publicAddress = netip.MustParseAddr("198.51.100.7")

// A world is a mock resolver and dialer. Names under .test are public and lead to one loopback
// server, names under .inner.test are loopback, and nothing else exists.
type world struct {
	server *httptest.Server

	mu      sync.Mutex
	lookups []string
}

func newWorld(t *testing.T, handler http.HandlerFunc) *world {
	if handler == nil {
		handler = func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "hello from ", r.Host) }
	}
	w := &world{server: httptest.NewServer(handler)}
	t.Cleanup(w.server.Close)
	return w
}

func (w *world) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lookups = append(w.lookups, host)
	loopback := netip.MustParseAddr("::ffff:127.0.0.1")
	switch {
	case host == "mixed.test":
		return []netip.Addr{loopback, publicAddress}, nil
	case host == "localhost" || strings.HasSuffix(host, ".inner.test"):
		return []netip.Addr{loopback}, nil
	case strings.HasSuffix(host, ".test"):
		return []netip.Addr{publicAddress}, nil
	}
	return nil, &net.DNSError{Name: host, Err: "no such host", IsNotFound: true}
}

func (w *world) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	switch to := netip.MustParseAddrPort(address); {
	case to.Addr() == publicAddress:
		address = w.server.Listener.Addr().String()
	case !to.Addr().IsLoopback() || to.Port() < 1024:
		return nil, fmt.Errorf("%s is not one of the test's servers", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// A loopback mimics a sandbox's: each of its ports is some free port of the host.
type loopback struct {
	shared bool
	ports  sync.Map
}

func (l *loopback) Private() bool { return !l.shared }

func (l *loopback) Listen(port uint16) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		l.ports.Store(port, listener.Addr().String())
	}
	return listener, err
}

func (l *loopback) Dial(port uint16) (net.Conn, error) {
	address, ok := l.ports.Load(port)
	if !ok {
		return nil, fmt.Errorf("nothing listens on port %d", port)
	}
	return net.Dial("tcp", address.(string))
}

// A task is the inside of an attached proxy.
type task struct {
	*egress.Proxy
	t      *testing.T
	lo     *loopback
	env    map[string]string
	proxy  *url.URL
	detach func()
}

func (w *world) attach(t *testing.T, config egress.Config) *task {
	t.Helper()
	return w.attachTo(t, config, &loopback{})
}

func (w *world) attachTo(t *testing.T, config egress.Config, lo *loopback) *task {
	t.Helper()
	config.Resolver, config.Dialer = w, w
	k := &task{Proxy: egress.New(config), t: t, lo: lo, env: map[string]string{}}
	env, detach, err := k.Attach(lo)
	if err != nil {
		t.Fatal(err)
	}
	k.detach = sync.OnceFunc(detach)
	t.Cleanup(k.detach)
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		k.env[name] = value
	}
	if k.proxy, err = url.Parse(k.env["HTTPS_PROXY"]); err != nil {
		t.Fatal(err)
	}
	return k
}

// get sends a plain request through the proxy, and follows redirects.
func (k *task) get(address string) (status int, body string) {
	k.t.Helper()
	transport := &http.Transport{Proxy: http.ProxyURL(k.proxy)}
	defer transport.CloseIdleConnections()
	resp, err := (&http.Client{Transport: transport}).Get("http://" + address)
	if err != nil {
		k.t.Fatal(err)
	}
	return drain(k.t, resp)
}

// connect sends a request through a tunnel, without waiting for the tunnel to open.
func (k *task) connect(address string) (status int, body string) {
	k.t.Helper()
	conn := k.send("CONNECT " + address + " HTTP/1.1\r\nHost: other.test\r\n\r\nGET / HTTP/1.0\r\nHost: " + address + "\r\n\r\n")
	reader := bufio.NewReader(conn)
	resp, err := http.ReadResponse(reader, &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // The body is the tunnel.
	if err == nil && resp.StatusCode == http.StatusOK {
		resp, err = http.ReadResponse(reader, nil) //nolint:bodyclose // drain closes it.
	}
	if err != nil {
		k.t.Fatal(err)
	}
	return drain(k.t, resp)
}

func (k *task) send(text string) net.Conn {
	k.t.Helper()
	conn, err := net.Dial("tcp", k.proxy.Host)
	if err != nil {
		k.t.Fatal(err)
	}
	k.t.Cleanup(func() { conn.Close() })
	if _, err := io.WriteString(conn, text); err != nil {
		k.t.Fatal(err)
	}
	return conn
}

// expect checks that an address gets the same status by both methods.
func (k *task) expect(address string, want int) {
	k.t.Helper()
	for method, do := range map[string]func(string) (int, string){"GET": k.get, "CONNECT": k.connect} {
		status, body := do(address)
		prefix := "runclerk: "
		if want == http.StatusOK {
			prefix = "hello from "
		}
		if status != want || !strings.HasPrefix(body, prefix) || strings.Contains(body, "hunter2") {
			k.t.Errorf("%s %s: %d %q, want %d", method, address, status, body, want)
		}
	}
}

func drain(t *testing.T, resp *http.Response) (int, string) {
	t.Helper()
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(body)
}

func portOf(l net.Listener) uint16 { return netip.MustParseAddrPort(l.Addr().String()).Port() }
