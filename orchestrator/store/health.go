package store

import "github.com/runclerk/runclerk/events/wire"

// Problems returns what is wrong with the store now.
func (s *Store) Problems() (problems []wire.Problem) {
	if s.Fault != nil {
		problems = append(problems, wire.Outage(wire.PartStore, s.Fault))
	}
	if err := s.Room(Command); err != nil {
		problems = append(problems, wire.Outage(wire.PartDisk, err))
	} else if err := s.Room(Output); err != nil {
		problems = append(problems, wire.Warning(wire.PartDisk, err))
	}
	return problems
}
