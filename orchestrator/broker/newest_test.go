package broker

import (
	"bytes"
	"crypto/sha256"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

var firstBlockKey = sha256.Sum256([]byte("S-1"))

// realBlock returns a block as this release of NATS writes it: three messages, and the removal of the second.
func realBlock(t testing.TB) []byte {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	b, err := Start(Config{StoreDir: dir})
	check(err)
	defer b.Close()
	conn, err := b.ConnectStore()
	check(err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	check(err)
	s, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}})
	check(err)
	for _, options := range [][]jetstream.PublishOpt{nil, {jetstream.WithMsgID("a header")}, nil} {
		_, err := js.Publish(t.Context(), "s", []byte("content"), options...)
		check(err)
	}
	check(s.DeleteMsg(t.Context(), 2))
	block, err := os.ReadFile(filepath.Join(dir, "jetstream/STORE/streams/S/msgs/1.blk"))
	check(err)
	return block
}

func TestDamageToTheNewestBlockIsFoundInItsMessage(t *testing.T) {
	block := realBlock(t)
	if number := firstDamaged(block, firstBlockKey); number != 0 {
		t.Fatalf("message %d of a whole block seems damaged: compare newest.go with NATS's server/filestore.go", number)
	}
	for want, at := range map[uint64]int{1: 0, 2: bytes.Index(block, []byte("a header")), 3: bytes.LastIndex(block, []byte("content"))} {
		flipped := bytes.Clone(block)
		flipped[at] ^= 1
		if got := firstDamaged(flipped, firstBlockKey); got != want {
			t.Errorf("a flip at byte %d is in message %d, and was found in %d", at, want, got)
		}
	}
}

func FuzzBlock(f *testing.F) {
	block := realBlock(f)
	f.Add([]byte{1})
	f.Add(block[:30])
	f.Fuzz(func(t *testing.T, tail []byte) {
		// Whatever follows whole records, they are not blamed.
		if number := firstDamaged(append(bytes.Clone(block), tail...), firstBlockKey); number == 1 && !bytes.HasPrefix(tail, block[:30]) {
			t.Errorf("the first message was blamed for %x", tail)
		}
	})
}
