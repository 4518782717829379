package wire_test

import (
	"bytes"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
)

func FuzzMessages(f *testing.F) {
	f.Add([]byte("\x01" + "\x00\x00\x00\x00\x00\x00\x00\x07" + "\x00\x03" + "\x00\x00\x00\x02" + "log" + "hi"))
	f.Add([]byte("\x00" + "\x00\x00\x00\x00\x00\x00\x00\x07" + "\xff\xff" + "\xff\xff\xff\xff"))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, data []byte) {
		var m wire.Messages
		if m.UnmarshalBinary(data) != nil {
			return
		}
		if again, _ := m.MarshalBinary(); !bytes.Equal(again[1:], data[1:]) || m.Done != (data[0] == 1) {
			t.Errorf("%q came back as %q", data, again)
		}
	})
}
