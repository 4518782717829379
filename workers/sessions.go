package workers

import (
	"context"

	"github.com/runclerk/runclerk/events/wire"
)

func (w *Worker) liveSessions(context.Context, wire.None) ([]wire.LiveSession, error) {
	return w.machine.Sessions(), nil
}

func (w *Worker) endLiveSession(_ context.Context, end wire.EndSession) (wire.None, error) {
	w.machine.EndSession(end.ID)
	return wire.None{}, nil
}
