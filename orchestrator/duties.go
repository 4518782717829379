package orchestrator

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/orchestrator/core"
)

// retryInterval is how soon a duty that has failed is tried again, if it is not due before then.
const retryInterval = time.Second

// duties runs the work that nobody asks for, and knows which of it keeps failing.
type duties struct {
	// excused reports whether the store is down. Every duty fails then, and the store says why.
	excused func() bool

	mu      sync.Mutex
	failing map[string]error // by the duty's name
}

func newDuties(excused func() bool) *duties {
	return &duties{excused: excused, failing: map[string]error{}}
}

// every runs a duty until ctx ends. Each new failure is logged, and a second in a row is a problem.
func (d *duties) every(ctx context.Context, interval time.Duration, name string, runOnce func(context.Context) error) error {
	var previous error
	for wait := interval; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
		err := panics.Catch(name, func() error { return runOnce(ctx) })
		if ctx.Err() != nil {
			return nil //nolint:nilerr // Being stopped is no failure.
		}
		wait = interval
		if err != nil {
			wait = min(interval, retryInterval)
		}
		if err != nil && (previous == nil || err.Error() != previous.Error()) {
			core.LogFailure(name, err)
		}
		if previous != nil && !d.excused() {
			d.note(name, err)
		} else {
			d.note(name, nil)
		}
		previous = err
	}
}

func (d *duties) note(name string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil {
		delete(d.failing, name)
	} else {
		d.failing[name] = err
	}
}

func (d *duties) problems() (problems []wire.Problem) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(d.failing)) {
		err := fmt.Errorf("%s keeps failing, and is tried again every second: %w", name, d.failing[name])
		problems = append(problems, wire.Warning(wire.PartDuty, err))
	}
	return problems
}
