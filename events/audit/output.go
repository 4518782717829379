package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
)

// An OutputCheck compares stored output with the sizes and digests in the log. It reads both in
// step, once, and holds only the executions that are open at that point.
type OutputCheck struct {
	// Next returns the store's next frame, and false after the last.
	Next func() (seq uint64, frame []byte, ok bool, err error)
	// Command returns the text whose salt is in the digests of a shell command's output, or nil if that is gone.
	Command func(id string) events.Text

	erased  map[string]bool
	report  OutputReport
	seq     uint64 // of the last frame read
	ended   bool
	sums    map[string]*sum // by execution
	absent  []absence
	removed uint64
	trimmed map[int]uint64 // the same for each group of lanes
}

// An OutputReport counts the finished executions that had output.
type OutputReport struct {
	Intact  int
	Removed int      // by retention, as the log says
	Erased  int      // by a person, as the log says
	Missing []string // some or all of it is gone, and the log does not say why
	Altered []string // it is all there, and is not what the worker reported
}

type sum struct {
	group  int // of its lane
	at     [2]int64
	hashes [2]hash.Hash
	last   uint64 // its latest frame that is there, or the number that its frames lie past
	gap    uint64 // if not zero, a frame is missing at or past this
}

// An absence is output that lacks frames. Retention explains it if it reached that far.
type absence struct {
	id    string
	gap   uint64
	group int
}

// Add takes the log's next good event.
func (c *OutputCheck) Add(env events.Envelope) error {
	switch env.Type {
	case events.TypeStarted, events.TypeFinished, events.TypeOutputRemoved, events.TypeOutputTrimmed, events.TypeErased:
	default:
		return nil
	}
	e, err := env.Event()
	if err != nil {
		return &events.Break{Seq: env.Seq, Reason: err.Error()}
	}
	switch data := e.Data.(type) {
	case *events.Started:
		s := c.sum(e.Subject)
		s.last, s.group = max(s.last, data.After), events.GroupOfLane(data.Lane)
	case *events.OutputRemoved:
		c.removed = max(c.removed, data.Before)
	case *events.OutputTrimmed:
		if c.trimmed == nil {
			c.trimmed = map[int]uint64{}
		}
		c.trimmed[data.Group] = max(c.trimmed[data.Group], data.Before)
	case *events.Erased:
		if c.erased == nil {
			c.erased = map[string]bool{}
		}
		c.erased[e.Subject] = true
	case *events.Finished:
		if err := c.readTo(data.LastFrame); err != nil {
			return err
		}
		if data.LastFrame > 0 {
			c.judge(e.Subject, data)
		}
		delete(c.sums, e.Subject)
	}
	return nil
}

func (c *OutputCheck) sum(id string) *sum {
	if c.sums == nil {
		c.sums = map[string]*sum{}
	}
	s := c.sums[id]
	if s == nil {
		s = &sum{hashes: [2]hash.Hash{sha256.New(), sha256.New()}}
		c.sums[id] = s
	}
	return s
}

func (c *OutputCheck) readTo(last uint64) error {
	for c.seq < last && !c.ended {
		seq, data, ok, err := c.Next()
		c.seq, c.ended = seq, !ok
		if err != nil {
			return err
		}
		frame, err := frame.Parse(data)
		if err != nil {
			continue // Whoever owned it is found to miss a frame.
		}
		s := c.sum(frame.ID())
		if frame.End() == s.at {
			continue // stored twice
		} else if frame.Start() != s.at {
			s.gap = s.last + 1
		}
		s.at, s.last = frame.End(), seq
		for chunk := range frame.Chunks() {
			s.hashes[chunk.Stream].Write(chunk.Data)
		}
	}
	return nil
}

func (c *OutputCheck) judge(id string, end *events.Finished) {
	s, streams := c.sum(id), [2]events.Stream{end.Stdout, end.Stderr}
	if s.last < end.LastFrame && (s.at[0] < streams[0].Bytes || s.at[1] < streams[1].Bytes) {
		s.gap = end.LastFrame
	}
	if s.gap > 0 {
		c.absent = append(c.absent, absence{id, s.gap, s.group})
		return
	}
	for i, stream := range streams {
		if s.at[i] < stream.Bytes || c.differs(id, stream, hex.EncodeToString(s.hashes[i].Sum(nil))) {
			c.report.Altered = append(c.report.Altered, id)
			return
		}
	}
	c.report.Intact++
}

// differs reports whether the log has a digest of a stream, and that is not the one found.
func (c *OutputCheck) differs(id string, stream events.Stream, found string) bool {
	if stream.Salted == "" {
		return stream.SHA256 != "" && stream.SHA256 != found
	}
	command := c.Command(id)
	return command != nil && command.Salted(found) != stream.Salted
}

// Report returns the findings, once the whole log has been added.
func (c *OutputCheck) Report() OutputReport {
	report := c.report
	for _, a := range c.absent {
		switch {
		case c.erased[a.id]:
			report.Erased++
		case a.gap < max(c.removed, c.trimmed[a.group]):
			report.Removed++
		default:
			report.Missing = append(report.Missing, a.id)
		}
	}
	return report
}
