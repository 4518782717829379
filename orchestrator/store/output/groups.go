package output

import (
	"context"
	"maps"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/store/stream"
)

// groupOf returns the group of a frame's lane. The placeholders for lost frames are in group zero.
func groupOf(subject string) int {
	lane, _ := strconv.Atoi(strings.TrimPrefix(subject, lanePrefix))
	return events.GroupOfLane(lane)
}

// Groups returns the subjects of the lanes that have frames, by group.
func (s *Store) Groups(ctx context.Context) (map[int][]string, error) {
	subjects, err := s.stream.Subjects(ctx, allLanes)
	groups := map[int][]string{}
	for subject := range subjects {
		groups[groupOf(subject)] = append(groups[groupOf(subject)], subject)
	}
	return groups, err
}

// Trimmed records that, according to the log, a group's oldest frames were removed on purpose.
func (s *Store) Trimmed(trim events.OutputTrimmed) { s.groupFloors.Store(trim.Group, trim.Before) }

// Trim deletes the frames that were passed to [Store.Trimmed]. The log must record the trim first.
func (s *Store) Trim(ctx context.Context) (err error) {
	var groups map[int][]string
	for group, before := range s.groupFloors.Range {
		if groups == nil {
			if groups, err = s.Groups(ctx); err != nil {
				return err
			}
		}
		for _, subject := range groups[group.(int)] {
			if err := s.stream.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(before.(uint64))); err != nil {
				return err
			}
		}
	}
	return nil
}

// floorOf returns the sequence number below which retention has removed a group's frames.
func (s *Store) floorOf(group int) uint64 {
	value, _ := s.groupFloors.Load(group)
	before, _ := value.(uint64)
	return max(before, s.floor.Load())
}

// A Tally knows how much output each group has, and where. JetStream does not count bytes by
// subject, so it reads each frame once. It is not safe for concurrent use.
type Tally struct {
	Store *Store
	// Grain is how many bytes are counted as one run, and so how exact a trim is.
	Grain uint64

	counted uint64        // the last frame read
	runs    map[int][]run // by group, oldest first
}

// A run is some frames of one group, which follow those of the run before.
type run struct{ last, bytes uint64 }

// Plan returns the trims that free at least excess bytes. They cut the largest groups down to a common size, so a small
// group loses nothing.
func (t *Tally) Plan(ctx context.Context, excess uint64) (trims []events.OutputTrimmed, err error) {
	if err := t.count(ctx); err != nil {
		return nil, err
	}
	totals, most := map[int]uint64{}, uint64(0)
	for group, runs := range t.runs {
		floor := t.Store.floorOf(group)
		t.runs[group] = slices.DeleteFunc(runs, func(r run) bool { return r.last < floor })
		for _, r := range t.runs[group] {
			totals[group] += r.bytes
		}
		most = max(most, totals[group])
	}
	// Find the largest common size that frees enough.
	level := uint64(sort.Search(int(most), func(level int) bool {
		var freed uint64
		for _, total := range totals {
			freed += total - min(total, uint64(level)+1)
		}
		return freed < excess
	}))
	for _, group := range slices.Sorted(maps.Keys(totals)) {
		trim, left := events.OutputTrimmed{Group: group}, totals[group]
		for _, r := range t.runs[group] {
			if left > level {
				trim.Before, left = r.last+1, left-r.bytes
			}
		}
		if trim.Before > 0 {
			trims = append(trims, trim)
		}
	}
	return trims, nil
}

func (t *Tally) count(ctx context.Context) error {
	if t.runs == nil {
		t.runs = map[int][]run{}
	}
	for msg, err := range t.Store.stream.Range(ctx, stream.All, t.counted, t.Store.Last()) {
		if err != nil {
			return err
		}
		group := groupOf(msg.Subject)
		runs := t.runs[group]
		if len(runs) == 0 || runs[len(runs)-1].bytes >= t.Grain {
			runs = append(runs, run{})
		}
		open := &runs[len(runs)-1]
		open.last, open.bytes = msg.Sequence, open.bytes+storedBytes(msg)
		t.runs[group], t.counted = runs, msg.Sequence
	}
	return nil
}

// storedBytes is what JetStream counts for a message.
func storedBytes(msg stream.Message) uint64 {
	const overhead = 30
	return uint64(len(msg.Data)+len(msg.Subject)) + overhead
}
