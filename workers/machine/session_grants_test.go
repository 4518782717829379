package machine

import (
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/reach"
)

func TestASandboxEndsOnceAWiderPathIsTrustedInPlaceOfItsOwn(t *testing.T) {
	trusted, edited := events.Grants{Read: []string{"/a/link"}}, events.Grants{Read: []string{"/a"}}
	waiting := reach.Common(edited, trusted)
	if !mayGoOn(trusted, &waiting) {
		t.Error("the edit alone ends it")
	}
	if mayGoOn(keepUnmarked(trusted, waiting), &edited) {
		t.Error("it keeps what the path leads to")
	}
}
