package admission

import (
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
)

func TestAPanicFailsOneAdmission(t *testing.T) {
	svc := New(Config{})
	_, err := svc.once("key", func() (string, error) { panic("a bug") })
	if !wire.Is(wire.AsError(err), wire.Internal) || !strings.Contains(err.Error(), "(a bug)") || strings.Contains(err.Error(), ".go") {
		t.Errorf("the caller is told %v", err)
	}
	if got, err := svc.once("key", func() (string, error) { return "next", nil }); got != "next" {
		t.Errorf("the next admission got %q, %v", got, err)
	}
}
