package machine

import (
	"context"

	"github.com/runclerk/runclerk/events/wire"
)

// DropCheckouts deletes the checkouts that are kept for an actor's next execution in a project, since one
// of them may still have the files that an erased execution wrote.
func (m *Machine) DropCheckouts(_ context.Context, source wire.Source) (wire.None, error) {
	m.checkouts.DiscardIdle(source)
	return wire.None{}, nil
}
