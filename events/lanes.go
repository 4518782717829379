package events

import "hash/fnv"

// lanesPerGroup is the size of a group of output lanes. Each actor of a team server has a group of
// its own, so that its output can be removed with nobody else's. A group is named by its first lane.
// Group zero has the executions in the server's own folders, and all that the first version ran.
const lanesPerGroup = 1 << 16

// GroupOfActor returns the lanes of an actor's remote executions.
func GroupOfActor(actor string) int {
	sum := fnv.New32a()
	sum.Write([]byte(actor))
	return (int(sum.Sum32()) + 1) * lanesPerGroup
}

// GroupOfLane returns the group that a lane is in.
func GroupOfLane(lane int) int { return lane - lane%lanesPerGroup }

// OutputTrimmed records that retention removed the oldest output of one group of lanes.
type OutputTrimmed struct {
	Group  int    `json:"group"`
	Before uint64 `json:"before"` // each of its frames with a lower sequence number is gone
}

// Type implements [Data].
func (*OutputTrimmed) Type() Type { return TypeOutputTrimmed }
