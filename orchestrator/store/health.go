package store

import (
	"cmp"

	"github.com/runclerk/runclerk/events/wire"
)

// Problems returns what is wrong with the store now.
func (s *Store) Problems() (problems []wire.Problem) {
	if damage := s.Damage(); damage != nil {
		problems = append(problems, wire.Outage(wire.PartStore, damage))
	}
	if err := cmp.Or(s.writable(Command), s.stall()); err != nil {
		problems = append(problems, wire.Outage(wire.PartDisk, err))
	} else if err := s.writable(Output); err != nil {
		problems = append(problems, wire.Warning(wire.PartDisk, err))
	}
	return append(problems, s.History.Problems()...)
}
