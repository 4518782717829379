package e2e

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
)

func TestAnActorsSearchesTakeTurnsAndEndWithTheirClient(t *testing.T) {
	w := newWorld(t, files{
		"runclerk.toml": "project = 'shop'\n",
		"justfile":      recipes("spew:\n@for i in $(seq 20); do head -c 900000 /dev/zero | tr '\\0' a; echo; done; echo found"),
	})
	tm := w.unraced().team() // The race detector slows a search until it meets the time limit for one line.
	c := crew{tm, tm.member("alice", "agent"), tm.member("bob", "reviewer")}
	c.worker("one")
	c.bob.trust()
	c.alice.must("run", "spew")
	id := c.alice.history()[0].ID
	search := func(peer rpc.Peer, expr string, patience time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		_, err := rpc.Call(ctx, peer, wire.OpLook, wire.Look{ID: id, Grep: expr, Bytes: 100})
		return err
	}
	dying, other := c.alice.raw(), c.alice.raw()
	ended := make(chan error, 2)
	for range 2 {
		go func() { ended <- search(dying, "(a?){1000}[bc]", time.Minute) }()
	}
	eventually(t, "alice's third search has to wait", func() bool { return errors.Is(search(other, "found", 2*time.Second), context.DeadlineExceeded) })
	check(t, search(c.bob.raw(), "found", time.Minute))
	if len(ended) > 0 {
		t.Fatalf("a search ended while its client waited: %v", <-ended)
	}

	dying.Conn.Close()
	check(t, search(other, "found", time.Minute)) // Left to run, those two would outlast its wait.
}
