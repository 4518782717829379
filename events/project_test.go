package events_test

import (
	"testing"

	"github.com/runclerk/runclerk/events"
)

func TestConfigDigestIgnoresOnlyOrderAndData(t *testing.T) {
	a, b := events.File{Path: "a", Digest: "1"}, events.File{Path: "b", Digest: "2"}
	digest := events.ConfigDigest([]events.File{a, b})
	if events.ConfigDigest([]events.File{b, {Path: ".env", Role: events.RoleData}, a}) != digest {
		t.Error("order or data counts")
	}
	for _, other := range []events.File{{Path: "c", Digest: "2"}, {Path: "b"}, {Path: "b", Digest: "2", Executable: true}, {Path: "b", Digest: "2", Symlink: true}} {
		if events.ConfigDigest([]events.File{a, other}) == digest {
			t.Errorf("%+v counts as %+v", other, b)
		}
	}
}
