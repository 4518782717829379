package cluster

import (
	"maps"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
)

func TestTheCopyThatAgreesWithNoOtherDiffers(t *testing.T) {
	log := func(digest string) reading {
		return reading{Digests: map[wire.StreamName]string{wire.LogStream: digest, wire.OutputStream: "same"}}
	}
	type differing = map[string]wire.StreamName
	for name, c := range map[string]struct {
		readings map[string]reading
		want     differing
	}{
		"all agree":            {map[string]reading{"a": log("x"), "b": log("x"), "c": log("x")}, differing{}},
		"one differs":          {map[string]reading{"a": log("x"), "b": log("y"), "c": log("x")}, differing{"b": wire.LogStream}},
		"two cannot be judged": {map[string]reading{"a": log("x"), "b": log("y")}, differing{"a": wire.LogStream, "b": wire.LogStream}},
		"one can be read":      {map[string]reading{"a": log("x"), "b": {Damage: "it"}, "c": {Damage: "it"}}, differing{}},
	} {
		if got := differences(c.readings); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
