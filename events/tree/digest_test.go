package tree

import (
	"testing"

	"github.com/runclerk/runclerk/events"
)

func TestDigestIgnoresOnlyOrderAndData(t *testing.T) {
	a, b := events.File{Path: "a", Digest: "1"}, events.File{Path: "b", Digest: "2"}
	digest := Digest([]events.File{a, b})
	if Digest([]events.File{b, {Path: ".env", Role: events.RoleData}, a}) != digest {
		t.Error("order or data counts")
	}
	for _, other := range []events.File{{Path: "c", Digest: "2"}, {Path: "b"}, {Path: "b", Digest: "2", Executable: true}, {Path: "b", Digest: "2", Symlink: true}} {
		if Digest([]events.File{a, other}) == digest {
			t.Errorf("%+v counts as %+v", other, b)
		}
	}
}
