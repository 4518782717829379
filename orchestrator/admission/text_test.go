package admission

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/runclerk/runclerk/events/wire"
)

func TestMaskingLeavesNoSecretAndStillFitsItsCommand(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		letters := rapid.SampledFrom([]byte("ab \xff"))
		command := rapid.SliceOfN(letters, 0, 40).Draw(t, "command")
		known := rapid.SliceOfN(rapid.SliceOfN(letters, 2, 4), 0, 3).Draw(t, "secrets")
		places := []wire.Place{{Start: -1, End: 1}, {Start: 0, End: len(command) + 1}}
		for _, secret := range known {
			places = append(places, placesOf(command, secret)...)
		}
		masked, found := maskPlaces(command, places)
		for _, secret := range known {
			listed := slices.ContainsFunc(found, func(f []byte) bool { return bytes.Equal(f, secret) })
			if bytes.Contains(masked, secret) || listed != bytes.Contains(command, secret) {
				t.Fatalf("%q became %q, with the secrets %q", command, masked, found)
			}
		}
		if len(found) == 0 && !bytes.Equal(masked, command) || !fitsMasked(masked, command) {
			t.Fatalf("%q became %q", command, masked)
		}
	})
}

func TestAnotherCommandDoesNotFitAMaskedOne(t *testing.T) {
	for _, other := range []string{"wget -u x -p y site", "curl -u x site", "curl -u x -p y elsewhere"} {
		if fitsMasked([]byte("curl -u [REDACTED] -p [REDACTED] site"), []byte(other)) {
			t.Errorf("%q fits", other)
		}
	}
}
