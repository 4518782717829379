package orchestrator

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/e2e/fixture/streamtest"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core/coretest"
)

// mayUse says which callers may use which operations, besides the owner, who may use all.
// The auditor is a reviewer of every project, and the reviewer is held to one.
var mayUse = map[string]string{
	"agent reviewer auditor admin worker": "hello offer upload fetch",
	"agent reviewer auditor admin":        "status project list mise run exec attach attend signal feed install rerun cancel sessions end-session look last timeline history notices frames passage push prune",
	"reviewer auditor admin":              "review read-config trust untrust take-name review-run read-run approve reject",
	"auditor admin":                       "seal bounds check-log check-copies dump",
	"admin":                               "key rebuild plan-erase erase create-token revoke-token tokens",
	"worker":                              "need claim finish output",
	wire.Node:                             "ready identify sign-in sign-out identify-sign-in",
	wire.Local:                            "stop",
}

// A shell is the table of operations over real tokens, with none of the other parts behind it.
type shell struct {
	*coretest.Rig
	t       *testing.T
	connect func() (*nats.Conn, error)
	routes  routes
}

type uncounted struct{ coretest.Ignore }

func (uncounted) Refused(wire.Code) {}

func startShell(t *testing.T) *shell {
	s := &shell{Rig: coretest.Start(t), t: t, connect: streamtest.Serve(t)}
	o := &Orchestrator{Config: Config{Observer: uncounted{}}, core: s.Core, access: access.New(access.Config{Core: s.Core, RequestsPerSecond: 1000})}
	for _, id := range []wire.Identity{
		{Name: "agent", Role: events.Agent}, {Name: "reviewer", Role: events.Reviewer, Projects: []string{"shop"}},
		{Name: "auditor", Role: events.Reviewer}, {Name: "admin", Role: events.Admin}, {Name: "worker", Role: events.Worker},
	} {
		_, err := o.access.CreateToken(t.Context(), access.Caller{Actor: "owner"}, wire.NewToken{Identity: id, SHA256: events.Hash([]byte(id.Name))})
		s.Must(err)
	}
	control, bulk := o.routes()
	maps.Copy(control, bulk)
	s.routes = control
	conn, err := s.connect()
	s.Must(err)
	for subject, handle := range o.subjects(s.routes) {
		_, err := conn.Subscribe(subject, func(msg *nats.Msg) { o.accept(t.Context(), msg, handle) })
		s.Must(err)
	}
	s.Must(conn.Flush())
	t.Cleanup(o.requests.Wait)
	return s
}

// as returns a function that asks for an operation as a principal. The request is unreadable, so
// one that passes the audience's check is refused as invalid, and does nothing.
func (s *shell) as(principal string) func(op string) error {
	conn, err := s.connect()
	s.Must(err)
	conn.Opts.InboxPrefix = wire.Inbox(principal)
	return func(op string) error {
		_, err := rpc.Call(s.t.Context(), rpc.Peer{Conn: conn, Prefix: wire.API(principal)}, wire.Op[wire.Bytes, wire.Bytes](op), wire.Bytes("?"))
		return err
	}
}

func TestEachOperationRefusesEveryoneOutsideItsAudience(t *testing.T) {
	s := startShell(t)
	audiences := map[string][]string{}
	for callers, ops := range mayUse {
		for op := range strings.FieldsSeq(ops) {
			audiences[op] = append(strings.Fields(callers), wire.Local)
		}
	}
	for op := range s.routes {
		if audiences[op] == nil && op != "changes" && op != "review-whole" { // Those two only refuse old clients.
			t.Errorf("mayUse does not say who may use %s", op)
		}
	}
	for _, caller := range []string{"agent", "reviewer", "auditor", "admin", "worker", wire.Node, wire.Local} {
		ask := s.as(caller)
		for op, audience := range audiences {
			want := wire.Forbidden
			if slices.Contains(audience, caller) {
				want = wire.InvalidRequest
			}
			if err := ask(op); !wire.Is(err, want) {
				t.Errorf("%s asks for %s and gets %v, instead of the code %s", caller, op, err, want)
			}
		}
	}
}

func TestNoOperationAnswersAnUnknownToken(t *testing.T) {
	s := startShell(t)
	ask := s.as("stranger")
	for op := range s.routes {
		if err := ask(op); !wire.Is(err, wire.Unauthorized) {
			t.Errorf("%s answers %v", op, err)
		}
	}
}
