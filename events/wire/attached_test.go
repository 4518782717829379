package wire_test

import (
	"bytes"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

func FuzzFeed(f *testing.F) {
	seed, err := wire.Feed{ID: events.NewID(), Offset: 7, End: true, Data: []byte("input")}.MarshalBinary()
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Add(seed[:20])
	f.Fuzz(func(t *testing.T, data []byte) {
		var feed wire.Feed
		if feed.UnmarshalBinary(data) != nil {
			return
		}
		if again, err := feed.MarshalBinary(); err != nil || !bytes.Equal(again, data) {
			t.Errorf("%q is written again as %q: %v", data, again, err)
		}
	})
}
