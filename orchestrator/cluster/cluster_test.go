package cluster

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// founded returns the members of a new cluster, the founder first.
func founded(ctx context.Context, t *testing.T) []*Member {
	t.Helper()
	var routes []string
	for range Size {
		listener, err := net.Listen("tcp", "127.0.8.1:0") // No outgoing connection takes a port there.
		check(t, err)
		routes = append(routes, listener.Addr().String())
		check(t, listener.Close())
	}
	members := make([]*Member, Size)
	var joining errgroup.Group
	for i, name := range []string{"ash", "birch", "cedar"} {
		dir := datadir.Dir(t.TempDir())
		b, err := broker.Start(broker.Config{
			StoreDir: dir.Path(datadir.Replica), Cluster: &broker.Cluster{Node: name, Listen: routes[i], Peers: routes, Secret: "for this test alone"},
		})
		check(t, err)
		t.Cleanup(b.Close)
		joining.Go(func() (err error) {
			members[i], err = Join(ctx, name, b, store.Config{Dir: dir, Connect: b.ConnectStore, Replicas: Size, Progress: func(uint64, uint64) {}})
			return err
		})
	}
	check(t, joining.Wait())
	return members
}

func TestWhatIsStaleChangesNothing(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	founder := founded(ctx, t)[0]
	s, err := store.OpenStreams(ctx, founder.store)
	check(t, err)
	defer s.Close()

	batch := []byte("a batch\n")
	check(t, s.Journal.Write(ctx, 1, batch))
	if err := s.Journal.Write(ctx, 1, batch); err != nil {
		t.Errorf("a write that is repeated, as if its acknowledgement was lost: %v", err)
	}
	if err := s.Journal.Write(ctx, 1, []byte("a stale leader's\n")); !errors.Is(err, stream.ErrOvertaken) {
		t.Errorf("a stale leader's write: %v", err)
	}
	// An empty replica says that there is no key, which sends the founder here again.
	if err := founder.foundIfChosen(ctx, 0); errors.Is(err, errUnfounded) {
		t.Error("the cluster was founded again")
	}
	state, err := s.Journal.State(ctx)
	check(t, err)
	if state.Last != 2 {
		t.Errorf("the log has %d batches, and should have its first and one more", state.Last)
	}
}

// JetStream calls a copy current while it fetches old messages. That is over too soon to test, so here
// a node asks a second cluster, whose log is longer, how much its leaders have.
func TestANodeHasNotCaughtUpWhileItsCopyIsShorterThanTheLeaders(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	node, leader := founded(ctx, t)[0], founded(ctx, t)[0]
	// Founding takes more writes in one cluster than in another, and only the logs are to differ.
	theirs, err := leader.bucket.Put(ctx, "filler", nil)
	for own := uint64(0); err == nil && own < theirs; {
		own, err = node.bucket.Put(ctx, "filler", nil)
	}
	check(t, err)
	node.CatchUp(ctx) // so that only the length of a copy can hold it up from here on
	node.caughtUp.Store(false)
	writeBatch := func(m *Member) {
		s, err := store.OpenStreams(ctx, m.store)
		check(t, err)
		defer s.Close()
		check(t, s.Journal.Write(ctx, 1, []byte("a batch\n")))
	}
	writeBatch(leader)
	node.conn = leader.conn

	briefly, stop := context.WithTimeout(ctx, time.Second)
	defer stop()
	node.CatchUp(briefly)
	if node.CaughtUp() {
		t.Fatal("it has caught up, and lacks a batch")
	}
	writeBatch(node)
	check(t, node.awaitCopies(ctx))
}
