package orchestrator

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core/coretest"
)

func TestAPanicFailsOneRequest(t *testing.T) {
	rig := coretest.Start(t)
	o, conn := &Orchestrator{core: rig.Core, access: access.New(access.Config{Core: rig.Core})}, rig.Conn
	conn.Opts.InboxPrefix = wire.Inbox(wire.Local)
	const op wire.Op[string, string] = "echo"
	ops := routes{}
	route(ops, op, access.Everyone, func(_ context.Context, _ access.Caller, text string) (string, error) {
		if text == "in the handler" {
			panic("a bug")
		}
		return text, nil
	})
	peer := rpc.Peer{Conn: conn, Prefix: wire.API(wire.Local)}
	if _, err := conn.Subscribe(peer.Prefix+".*", func(msg *nats.Msg) { o.accept(t.Context(), msg, ops[string(op)]) }); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := rpc.Call(ctx, peer, op, "in the handler"); !wire.Is(err, wire.Internal) || !strings.Contains(err.Error(), "(a bug)") || strings.Contains(err.Error(), ".go") {
		t.Errorf("the caller is told %v", err)
	}
	if got, err := rpc.Call(ctx, peer, op, "next"); got != "next" {
		t.Errorf("the next request got %q, %v", got, err)
	}
}
