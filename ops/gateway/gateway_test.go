package gateway

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
)

// A leader answers a gate as an orchestrator does, over a real broker.
type leader struct {
	t    *testing.T
	conn *nats.Conn
	subs []*nats.Subscription

	mu    sync.Mutex
	known map[string]wire.Identity // by the hash of a token or of a sign-in's secret
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func answer[Req, Resp any](l *leader, op wire.Op[Req, Resp], handle func(Req) (Resp, error)) {
	sub, err := l.conn.Subscribe(wire.Subject(wire.API(wire.Node), string(op)), func(msg *nats.Msg) {
		l.mu.Lock()
		defer l.mu.Unlock()
		rpc.Answer(msg, op, handle)
	})
	must(l.t, err)
	l.subs = append(l.subs, sub)
}

func (l *leader) identify(hash string) (wire.Identity, error) {
	id, found := l.known[hash]
	if !found {
		return id, wire.Errorf(wire.Unauthorized, "no such token")
	}
	return id, nil
}

func (l *leader) add(token string, id wire.Identity) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.known[events.Hash([]byte(token))] = id
}

func (l *leader) revoke(token string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.known, events.Hash([]byte(token)))
}

func (l *leader) leave() {
	for _, sub := range l.subs {
		must(l.t, sub.Unsubscribe())
	}
}

// newGate returns a gate whose leader knows the token "good" as ci.
func newGate(t *testing.T) (*Gate, *leader) {
	t.Helper()
	broker, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, NoLog: true})
	must(t, err)
	broker.Start()
	t.Cleanup(broker.Shutdown)
	conn, err := nats.Connect("", nats.InProcessServer(broker))
	must(t, err)
	t.Cleanup(conn.Close)
	l := &leader{t: t, conn: conn, known: map[string]wire.Identity{}}
	l.add("good", wire.Identity{Name: "ci"})
	answer(l, wire.OpIdentify, l.identify)
	answer(l, wire.OpIdentifySignIn, l.identify)
	answer(l, wire.OpSignIn, func(s wire.SignIn) (wire.None, error) {
		id, err := l.identify(s.Token)
		if err == nil {
			l.known[s.Secret] = id
		}
		return wire.None{}, err
	})
	answer(l, wire.OpSignOut, func(hash string) (wire.None, error) {
		delete(l.known, hash)
		return wire.None{}, nil
	})
	return NewGate(conn, nil), l
}

func TestRevocationEndsOnlyItsOwnPass(t *testing.T) {
	gate, l := newGate(t)
	l.add("other", wire.Identity{Name: "other"})
	if _, known := gate.Principal("good"); known {
		t.Error("the broker would take a token that has not come through the gate")
	}
	revoked, err := gate.Admit(t.Context(), "good")
	must(t, err)
	kept, err := gate.Admit(t.Context(), "other")
	must(t, err)
	if name, _ := gate.Principal("good"); name != "ci" {
		t.Errorf("the token is %q to the broker", name)
	}
	l.revoke("good")
	gate.runOnce(t.Context())
	_, known := gate.Principal("good")
	_, err = gate.Admit(t.Context(), "good")
	if revoked.Life.Err() == nil || known || !wire.Is(err, wire.Unauthorized) || kept.Life.Err() != nil {
		t.Errorf("revoked: life %v, known %v, admitted with %v; the other's life: %v", revoked.Life.Err(), known, err, kept.Life.Err())
	}
}

func TestAPassEndsWhenItsTokenExpires(t *testing.T) {
	gate, l := newGate(t)
	l.add("brief", wire.Identity{Name: "brief", Expires: time.Now().Add(20 * time.Millisecond)})
	pass, err := gate.Admit(t.Context(), "brief")
	must(t, err)
	select {
	case <-pass.Life.Done():
	case <-time.After(time.Minute):
		t.Fatal("the pass has outlived its token")
	}
}

func TestWithNoLeaderOnlyKnownCredentialsPass(t *testing.T) {
	gate, l := newGate(t)
	l.add("unseen", wire.Identity{Name: "unseen"})
	_, err := gate.Admit(t.Context(), "good")
	must(t, err)
	secret, err := gate.SignIn(t.Context(), "good")
	must(t, err)
	_, err = gate.AdmitSignIn(t.Context(), secret)
	must(t, err)

	l.leave()
	gate.runOnce(t.Context())
	_, err = gate.Admit(t.Context(), "good")
	must(t, err)
	_, err = gate.AdmitSignIn(t.Context(), secret)
	must(t, err)
	if _, err := gate.Admit(t.Context(), "unseen"); !wire.Is(err, wire.Unavailable) {
		t.Errorf("a token that the gate has not seen: %v", err)
	}
}

func TestASignOutHoldsAtOnce(t *testing.T) {
	gate, _ := newGate(t)
	secret, err := gate.SignIn(t.Context(), "good")
	must(t, err)
	_, err = gate.AdmitSignIn(t.Context(), secret)
	must(t, err)
	if _, known := gate.Principal(secret); known {
		t.Error("the broker would take a browser's secret as a token")
	}
	must(t, gate.SignOut(t.Context(), secret))
	if _, err := gate.AdmitSignIn(t.Context(), secret); !wire.Is(err, wire.Unauthorized) {
		t.Errorf("after signing out: %v", err)
	}
}

func TestThePortChecksWhoCallsAndFromWhere(t *testing.T) {
	gate, _ := newGate(t)
	says := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
	}
	port := New(Config{
		Gate: gate, MCP: says("mcp"), Console: says("console"),
		KnowsHost: func(host string) bool { return host == "team.example" },
		Healthy:   func(context.Context) error { return nil },
		Ready: func(context.Context) (wire.Health, error) {
			return wire.Health{}, wire.Errorf(wire.Unavailable, "a private detail")
		},
	})
	for _, c := range []struct {
		url, authorization, origin string
		status                     int
		body                       string
	}{
		{"http://team.example/mcp", "Bearer good", "", http.StatusOK, "mcp"},
		{"http://TEAM.example:8470/mcp", "bearer  good", "http://team.example:8470", http.StatusOK, "mcp"},
		{"http://127.0.0.1/", "", "", http.StatusOK, "console"},
		{"http://localhost/mcp", "", "", http.StatusUnauthorized, "Bearer TOKEN"},
		{"http://localhost/mcp", "Basic good", "", http.StatusUnauthorized, "Bearer TOKEN"},
		{"http://localhost/connect", "Bearer bad", "", http.StatusUnauthorized, "no such token"},
		{"http://localhost/connect", "Bearer good", "", http.StatusServiceUnavailable, "a private detail"},
		{"http://other.example/mcp", "Bearer good", "", http.StatusForbidden, "--url"},
		{"http://team.example/", "", "http://team.example:1", http.StatusForbidden, "other origins"},
		{"http://other.example/healthz", "", "", http.StatusOK, "ok"},
		{"http://other.example/readyz", "", "", http.StatusServiceUnavailable, string(wire.Unavailable)},
	} {
		request, response := httptest.NewRequest(http.MethodGet, c.url, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", c.authorization)
		request.Header.Set("Origin", c.origin)
		port.ServeHTTP(response, request)
		body := response.Body.String()
		leaked := c.authorization == "" && strings.Contains(body, "private")
		if response.Code != c.status || !strings.Contains(body, c.body) || leaked {
			t.Errorf("%+v: got %d %q", c, response.Code, body)
		}
	}
}
