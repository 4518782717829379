package replay

import (
	"strings"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
)

func TestACastKeepsASplitCharacterWhole(t *testing.T) {
	var out strings.Builder
	cast, err := NewCast(&out, wire.Record{})
	if err != nil {
		t.Fatal(err)
	}
	for i, data := range []string{"a\n\xc3", "\xa9"} {
		if err := cast.Chunk(time.Duration(i)*time.Second, frame.Chunk{Data: []byte(data)}); err != nil {
			t.Fatal(err)
		}
	}
	err = cast.Close()
	if want := `[0,"o","a\r\n"]` + "\n" + `[1,"o","é"]` + "\n"; err != nil || !strings.HasSuffix(out.String(), want) {
		t.Errorf("got %s: %v", &out, err)
	}
}
