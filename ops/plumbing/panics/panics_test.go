package panics_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
)

func readPastTheEnd() { _ = make([]int, 0)[len("one")] }

func TestTheLogHasTheStackAndTheErrorDoesNot(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	for name, work := range map[string]func(){
		"on the same goroutine": readPastTheEnd,
		"on one that it waits for": func() {
			var group panics.WaitGroup
			group.Go(func() {})
			group.Go(readPastTheEnd)
			group.Wait()
		},
	} {
		var log bytes.Buffer
		slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
		err := panics.Catch("counting", func() error {
			work()
			return nil
		})
		if !wire.Is(err, wire.Internal) || !strings.Contains(err.Error(), "while counting (runtime error: index out of range") || strings.Contains(err.Error(), ".go") {
			t.Errorf("%s: the error is %v", name, err)
		}
		if !strings.Contains(log.String(), "readPastTheEnd") {
			t.Errorf("%s: the log lacks the function that panicked: %s", name, &log)
		}
	}
}
