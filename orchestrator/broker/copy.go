package broker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

// JetStream's API reads from the leader or from any replica, never from a chosen one. A server's
// own store has a public interface, but the way to it is not exported. Should a release of NATS
// rename these, runclerk fails to link.

//go:linkname lookupStream github.com/nats-io/nats-server/v2/server.(*Account).lookupStream
func lookupStream(account *server.Account, name string) (unsafe.Pointer, error)

//go:linkname storeOf github.com/nats-io/nats-server/v2/server.(*stream).Store
func storeOf(stream unsafe.Pointer) server.StreamStore

// A Copy is this node's own replica of a stream.
type Copy struct{ store server.StreamStore }

// Copy returns this node's replica of a stream.
func (b *Broker) Copy(name string) (Copy, error) {
	own, err := lookupStream(b.auth.store, name)
	if err != nil {
		return Copy{}, fmt.Errorf("opening stream %s: %w", name, err)
	}
	store := storeOf(own)
	if store == nil {
		return Copy{}, fmt.Errorf("stream %s is not open yet", name)
	}
	return Copy{store}, nil
}

// Last returns the number of the copy's last message.
func (c Copy) Last() uint64 {
	var state server.StreamState
	c.store.FastState(&state)
	return state.LastSeq
}

// Unreadable is the number of a message that a copy should have, and cannot read.
type Unreadable uint64

func (seq Unreadable) Error() string { return fmt.Sprintf("message %d cannot be read", uint64(seq)) }

// Digest reads the copy's messages up to last, and returns a digest of them all. Set holes if messages may be deleted
// from the middle of the stream.
func (c Copy) Digest(ctx context.Context, last uint64, holes bool) (string, error) {
	stream.ForgetBlocks()
	state, sum := c.store.State(), sha256.New()
	removed := func(seq uint64) bool {
		_, deleted := slices.BinarySearch(state.Deleted, seq)
		return seq < state.FirstSeq || holes && deleted
	}
	var msg server.StoreMsg // Its fields are not exported either.
	subject, data := reflect.ValueOf(&msg).Elem().FieldByName("subj"), reflect.ValueOf(&msg).Elem().FieldByName("msg")
	for seq := max(state.FirstSeq, 1); seq <= last && ctx.Err() == nil; seq++ {
		if removed(seq) {
			continue
		}
		if _, err := c.store.LoadMsg(seq, &msg); err == nil {
			fmt.Fprintf(sum, "%d %s %d\n", seq, subject.String(), data.Len())
			sum.Write(data.Bytes())
			continue
		}
		state = c.store.State() // It may have been removed just now.
		if !removed(seq) {
			return "", Unreadable(seq)
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), ctx.Err()
}
