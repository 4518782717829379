package egress_test

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/egress"
)

func TestGrantsDecideAndEveryHostIsRecorded(t *testing.T) {
	w := newWorld(t, nil)
	port := fmt.Sprint(":", portOf(w.server.Listener))
	k := w.attach(t, egress.Config{Allow: []string{
		"allowed.test", "db.test:5432", "*.wild.test", "*.inner.test" + port, "exact.inner.test" + port, "*" + port, "gone.example",
	}})
	var hosts []events.Host
	for _, tt := range []struct {
		address string
		status  int
	}{
		{"allowed.test:80", 200},
		{"allowed.test:443", 200},
		{"db.test:5432", 200},
		{"a.b.wild.test:443", 200},
		{"mixed.test" + port, 200},
		{"exact.inner.test" + port, 200}, // the control for the wildcards below
		{"gone.example:443", 502},
		{"unlisted.test:443", 403},
		{"allowed.test:22", 403},
		{"db.test:443", 403},
		{"notwild.test:443", 403},
		{"wild.test:443", 403},
		{"allowed.test.other.test:443", 403},
		{"a.inner.test" + port, 403},
		{"localhost" + port, 403},
		{"127.0.0.1" + port, 403},
	} {
		k.expect(tt.address, tt.status)
		hosts = append(hosts, events.Host{Address: tt.address, Allowed: tt.status != 403, Connections: 2})
	}
	if diff := cmp.Diff(hosts, k.Hosts()); diff != "" {
		t.Errorf("hosts (-want +got):\n%s", diff)
	}
	lookups := strings.Join(w.lookups, " ")
	if strings.Contains(lookups, "unlisted") || strings.Count(lookups, "a.b.wild.test") != 2 {
		t.Errorf("want one lookup for each admitted request and none for others, got %s", lookups)
	}
}

func TestAPublicOnlyHostIsReachedAsAWildcardWouldReachIt(t *testing.T) {
	w := newWorld(t, nil)
	hosts := []string{"allowed.test:443", fmt.Sprint("a.inner.test:", portOf(w.server.Listener))}
	k := w.attach(t, egress.Config{Allow: hosts, PublicOnly: hosts})
	k.expect(hosts[0], 200)
	k.expect(hosts[1], 403)
}

func TestOddRequests(t *testing.T) {
	k := newWorld(t, nil).attach(t, egress.Config{Allow: []string{"allowed.test"}})
	for request, want := range map[string]string{
		"GET http://ALLOWED.test./?a;b HTTP/1.0": "200",
		"GET / HTTP/1.0\r\nHost: allowed.test":   "400",
		"GET http://127.1/ HTTP/1.0":             "400",
		"CONNECT allowed.test HTTP/1.0":          "400",
		"CONNECT *.test:443 HTTP/1.0":            "400",
		"TRACE http://allowed.test/ HTTP/1.0":    "405",
	} {
		if line, _ := bufio.NewReader(k.send(request + "\r\n\r\n")).ReadString('\n'); !strings.Contains(line, want) {
			t.Errorf("%q: got %q, want %s", request, line, want)
		}
	}
}

func TestRefusalsCannotCrowdOutTheRecord(t *testing.T) {
	k := newWorld(t, nil).attach(t, egress.Config{Allow: []string{"allowed.test"}})
	for i := range 105 {
		k.get(fmt.Sprintf("h%d.test", i))
	}
	k.get("allowed.test")
	want := []events.Host{{Address: egress.OtherHosts, Connections: 5}, {Address: "allowed.test:80", Allowed: true, Connections: 1}}
	if diff := cmp.Diff(want, k.Hosts()[100:]); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestUpstreamProxy(t *testing.T) {
	w := newWorld(t, nil)
	upstream := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		auth, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(r.Header.Get("Proxy-Authorization"), "Basic "))
		switch {
		case string(auth) != "me:hunter2" || strings.HasPrefix(r.Host, "blocked."):
			http.Error(rw, "refused for "+string(auth), http.StatusProxyAuthRequired)
		case r.Method == http.MethodConnect:
			conn, buffered, _ := http.NewResponseController(rw).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
			if _, err := http.ReadRequest(buffered.Reader); err == nil {
				fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\nhello from upstream")
			}
		default:
			fmt.Fprint(rw, "hello from upstream")
		}
	}))
	defer upstream.Close()
	address := "http://me:hunter2@" + upstream.Listener.Addr().String()
	k := w.attach(t, egress.Config{
		Allow: []string{"*"},
		Env:   wire.Env{"http_proxy": address, "HTTPS_PROXY": address, "NO_PROXY": "direct.test"},
	})
	for host, want := range map[string]string{"a.test": "upstream", "unresolved.example": "upstream", "direct.test": "direct.test"} {
		_, plain := k.get(host)
		_, tunnelled := k.connect(host + ":443")
		if !strings.Contains(plain, want) || !strings.Contains(tunnelled, want) {
			t.Errorf("%s: got %q and %q, want both from %s", host, plain, tunnelled, want)
		}
	}
	k.expect("blocked.test:80", 502)
	k.expect("a.inner.test:80", 403)
	k.expect("mixed.test:80", 403)
	k.expect("intranet:80", 403)
	if strings.Contains(fmt.Sprint(k.env), "hunter2") {
		t.Errorf("the task sees the credentials: %v", k.env)
	}
}

// shout answers one connection, once it has half-closed, with what it sent in upper case.
func shout(t *testing.T, l net.Listener) {
	t.Cleanup(func() { l.Close() })
	go func() {
		if conn, err := l.Accept(); err == nil {
			text, _ := io.ReadAll(conn)
			fmt.Fprint(conn, strings.ToUpper(string(text)))
			conn.Close()
		}
	}()
}

func expectShout(t *testing.T, conn net.Conn, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "ping")
	if err := conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(conn); string(got) != "PING" {
		t.Errorf("got %q, %v", got, err)
	}
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func TestHostPortIsForwardedInside(t *testing.T) {
	database := listen(t)
	shout(t, database)
	address := database.Addr().String()
	k := newWorld(t, nil).attach(t, egress.Config{Allow: []string{address, fmt.Sprint("localhost:", portOf(database))}})
	conn, err := k.lo.Dial(portOf(database))
	expectShout(t, conn, err)
	if diff := cmp.Diff([]events.Host{{Address: address, Allowed: true, Connections: 1}}, k.Hosts()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestListenPortIsOpenedOutside(t *testing.T) {
	// Another test may take a port between its release and our use of it.
	for {
		taken := listen(t)
		port := portOf(taken)
		config, lo := egress.Config{Listen: []uint16{port, port}}, &loopback{}
		if _, _, err := egress.New(config).Attach(lo); !wire.Is(err, wire.Conflict) || !strings.Contains(err.Error(), fmt.Sprint(port)) {
			t.Fatalf("a busy port: got %v", err)
		}
		inside, err := lo.Listen(port)
		if err != nil {
			t.Fatal(err)
		}
		shout(t, inside)
		taken.Close()
		if _, detach, err := egress.New(config).Attach(lo); !wire.Is(err, wire.Conflict) {
			conn, dialErr := net.Dial("tcp", taken.Addr().String())
			expectShout(t, conn, errors.Join(err, dialErr))
			detach()
			return
		}
	}
}

func TestBadGrantsFailTheAttach(t *testing.T) {
	for _, config := range []egress.Config{
		{Allow: []string{"https://a.test"}},
		{Allow: []string{"localhost:3000"}, Listen: []uint16{3000}},
	} {
		if _, _, err := egress.New(config).Attach(&loopback{}); !wire.Is(err, wire.InvalidConfig) {
			t.Errorf("%+v: got %v", config, err)
		}
	}
}

func TestSharedLoopbackNeedsThePassword(t *testing.T) {
	k := newWorld(t, nil).attachTo(t, egress.Config{Allow: []string{"allowed.test"}}, &loopback{shared: true})
	if status, body := k.get("allowed.test"); status != http.StatusOK {
		t.Errorf("with the password: %d %s", status, body)
	}
	k.proxy.User = nil
	k.expect("allowed.test:80", http.StatusProxyAuthRequired)
}

func TestDetachEndsOpenConnections(t *testing.T) {
	k := newWorld(t, nil).attach(t, egress.Config{Allow: []string{"allowed.test"}})
	var readers []*bufio.Reader
	for _, request := range []string{"CONNECT allowed.test:443", "GET http://allowed.test/"} {
		reader := bufio.NewReader(k.send(request + " HTTP/1.1\r\nHost: allowed.test\r\n\r\n"))
		if line, _ := reader.ReadString('\n'); !strings.Contains(line, "200") {
			t.Fatalf("%s: got %q", request, line)
		}
		readers = append(readers, reader)
	}
	k.detach()
	for _, reader := range readers {
		if _, err := io.ReadAll(reader); err != nil {
			t.Error(err)
		}
	}
}

func BenchmarkIdle(b *testing.B) {
	lo := &loopback{}
	for b.Loop() {
		_, detach, err := egress.New(egress.Config{}).Attach(lo)
		if err != nil {
			b.Fatal(err)
		}
		detach()
	}
}
