package console

import (
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

type workersPage struct {
	wire.Status
	Active, Queue []wire.Record
}

func (v *visit) workers() (err error) {
	p := workersPage{Status: v.status}
	if p.Active, _, err = v.records(wire.Filter{Statuses: []events.Status{events.Running}, Limit: pageRows}); err != nil {
		return err
	}
	if p.Queue, _, err = v.records(wire.Filter{Statuses: []events.Status{events.Queued}, Limit: pageRows}); err != nil {
		return err
	}
	return v.show("workers", "Workers", p)
}
