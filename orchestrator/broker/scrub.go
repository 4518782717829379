package broker

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"unsafe"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats-server/v2/server/avl"
)

// A deleted message stays in its block's file until half of that is dead, and in a cluster it stays in
// the Raft log too. JetStream's own secure delete reaches neither that log nor a stream that denies
// deletes, and rewrites a whole block for each message. So an erasure calls the compaction that JetStream
// runs by itself, which replaces a block's file atomically. As in copy.go, a renaming fails to link.

//go:linkname raftNodeOf github.com/nats-io/nats-server/v2/server.(*stream).raftNode
func raftNodeOf(stream unsafe.Pointer) server.RaftNode

//go:linkname startBlock github.com/nats-io/nats-server/v2/server.(*fileStore).newMsgBlockForWrite
func startBlock(store unsafe.Pointer) (unsafe.Pointer, error)

//go:linkname writeTombstone github.com/nats-io/nats-server/v2/server.(*fileStore).writeTombstone
func writeTombstone(store unsafe.Pointer, seq uint64, unixNano int64) error

//go:linkname compactBlock github.com/nats-io/nats-server/v2/server.(*msgBlock).compact
func compactBlock(block unsafe.Pointer) error

// Size returns the number of the last message in this node's copy of a stream, and how many that has.
func (b *Broker) Size(name string) (last, messages uint64, err error) {
	own, err := b.Copy(name)
	if err != nil {
		return 0, 0, err
	}
	var state server.StreamState
	own.store.FastState(&state)
	return state.LastSeq, state.Msgs, nil
}

// Remove passes judge the messages on a subject past after, for as long as that wants more, and deletes
// those that it says. It acts on this node's copy alone.
func (b *Broker) Remove(name, subject string, after uint64, judge func(seq uint64, data []byte) (remove, more bool)) error {
	own, err := b.Copy(name)
	if err != nil {
		return err
	}
	var msg server.StoreMsg
	data := reflect.ValueOf(&msg).Elem().FieldByName("msg")
	for more := true; more; {
		_, after, err = own.store.LoadNextMsg(subject, false, after+1, &msg)
		if errors.Is(err, server.ErrStoreEOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading stream %s: %w", name, err)
		}
		var remove bool
		remove, more = judge(after, data.Bytes())
		if !remove {
			continue
		}
		if _, err := own.store.RemoveMsg(after); err != nil {
			return fmt.Errorf("deleting from stream %s: %w", name, err)
		}
	}
	return nil
}

// Scrub rewrites this node's files of a stream, so that they hold nothing of any deleted message.
func (b *Broker) Scrub(name string) error {
	own, err := lookupStream(b.auth.store, name)
	if err == nil {
		err = scrubFiles(reflect.ValueOf(storeOf(own)))
	}
	if err == nil {
		err = b.scrubRaftLog(name, raftNodeOf(own))
	}
	if err != nil {
		return fmt.Errorf("rewriting the files of stream %s: %w", name, err)
	}
	return nil
}

func (b *Broker) scrubRaftLog(name string, node server.RaftNode) error {
	if node == nil {
		return nil
	}
	// A snapshot deletes the entries that have been applied. There is none to make if no entry is left.
	err := b.server.JetStreamSnapshotStream(storeAccount, name)
	if err != nil && !strings.Contains(err.Error(), "no snapshot available") {
		return err
	}
	return scrubFiles(reflect.ValueOf(node).Elem().FieldByName("wal").Elem())
}

// scrubFiles compacts each block of a *server.fileStore that has deleted messages. It takes the
// store's lock for one block at a time, so that writes go on.
func scrubFiles(store reflect.Value) error {
	blocks, err := closeDeadBlocks(store)
	for _, block := range blocks {
		if err == nil {
			err = compact(store, block)
		}
	}
	return err
}

// closeDeadBlocks returns the blocks that have deleted messages. Only a block that takes no more
// writes can be compacted, so if the last is among them it starts another.
func closeDeadBlocks(store reflect.Value) (dead []reflect.Value, err error) {
	unlock := lock(store)
	defer unlock()
	state := (*server.StreamState)(store.Elem().FieldByName("state").Addr().UnsafePointer())
	lastIsDeleted := state.LastSeq > 0
	for _, block := range store.Elem().FieldByName("blks").Seq2() {
		lastIsDeleted = lastIsDeleted && !holds(block, state.LastSeq)
		if hasDead(block) {
			dead = append(dead, block.Elem().Addr()) // That is the block itself, and not its place in the list.
		}
	}
	if len(dead) == 0 || dead[len(dead)-1].UnsafePointer() != store.Elem().FieldByName("lmb").UnsafePointer() {
		return dead, nil
	}
	if _, err := startBlock(store.UnsafePointer()); err != nil {
		return nil, err
	}
	if !lastIsDeleted {
		return dead, nil
	}
	// A tombstone keeps the last number from being given out again after a crash.
	return dead, writeTombstone(store.UnsafePointer(), state.LastSeq, state.LastTime.UnixNano())
}

// tombstoneBytes is the size of a record with no subject and no content.
const tombstoneBytes = recordHeaderBytes + checksumBytes

func hasDead(block reflect.Value) bool {
	unlock := lock(block)
	defer unlock()
	size := func(field string) uint64 { return block.Elem().FieldByName(field).Uint() }
	live, whenCompacted := size("bytes"), size("cbytes")
	return size("rbytes") > live+tombstoneBytes && (live == 0 || live != whenCompacted)
}

// holds reports whether a block has a message that is not deleted.
func holds(block reflect.Value, seq uint64) bool {
	unlock := lock(block)
	defer unlock()
	end := func(field string) uint64 { return block.Elem().FieldByName(field).FieldByName("seq").Uint() }
	deleted := (*avl.SequenceSet)(block.Elem().FieldByName("dmap").Addr().UnsafePointer())
	return end("first") <= seq && seq <= end("last") && !deleted.Exists(seq)
}

func compact(store, block reflect.Value) error {
	unlockStore := lock(store)
	defer unlockStore()
	unlockBlock := lock(block)
	defer unlockBlock()
	if store.Elem().FieldByName("closing").Bool() {
		return server.ErrStoreClosed
	}
	if block.Elem().FieldByName("closed").Bool() { // Its file has been removed meanwhile.
		return nil
	}
	return compactBlock(block.UnsafePointer())
}

// lock takes the lock of a store or a block.
func lock(owner reflect.Value) (unlock func()) {
	mu := (*sync.RWMutex)(owner.Elem().FieldByName("mu").Addr().UnsafePointer())
	mu.Lock()
	return mu.Unlock
}
