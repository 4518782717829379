package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/output"
)

// An OutputCheck compares stored output with the sizes and digests in the log. It reads both in
// step, once, and holds only the executions that are open at that point.
type OutputCheck struct {
	// Next returns the store's next frame, and false after the last.
	Next func() (seq uint64, frame []byte, ok bool, err error)

	report  OutputReport
	seq     uint64 // of the last frame read
	ended   bool
	after   map[string]uint64 // by open execution: where its frames begin
	sums    map[string]*sum
	absent  []absence
	removed uint64
}

// An OutputReport counts the finished executions that had output.
type OutputReport struct {
	Intact  int
	Removed int      // by retention, as the log says
	Missing []string // some or all of it is gone, and the log does not say why
	Altered []string // it is all there, and is not what the worker reported
}

type sum struct {
	at     [2]int64
	hashes [2]hash.Hash
	first  uint64 // its first frame that is there
	cut    bool   // frames are missing before that one
	holed  bool   // frames are missing after it
}

// An absence is output that lacks its start. Retention explains it if it reached that far.
type absence struct {
	id   string
	from uint64 // a frame is missing at or past this
}

// Add takes the log's next good event.
func (c *OutputCheck) Add(env events.Envelope) error {
	if env.Type != events.TypeStarted && env.Type != events.TypeFinished && env.Type != events.TypeOutputRemoved {
		return nil
	}
	e, err := env.Event()
	if err != nil {
		return &events.Break{Seq: env.Seq, Reason: err.Error()}
	}
	if c.after == nil {
		c.after, c.sums = map[string]uint64{}, map[string]*sum{}
	}
	switch data := e.Data.(type) {
	case *events.Started:
		c.after[e.Subject] = data.After
	case *events.OutputRemoved:
		c.removed = max(c.removed, data.Before)
	case *events.Finished:
		if err := c.readTo(data.LastFrame); err != nil {
			return err
		}
		if data.LastFrame > 0 {
			c.judge(e.Subject, data)
		}
		delete(c.after, e.Subject)
		delete(c.sums, e.Subject)
	}
	return nil
}

func (c *OutputCheck) readTo(last uint64) error {
	for c.seq < last && !c.ended {
		seq, data, ok, err := c.Next()
		if c.seq, c.ended = seq, !ok; err != nil {
			return err
		}
		frame, err := output.ParseFrame(data)
		if err != nil {
			continue // Whoever owned it is found to miss a frame.
		}
		s := c.sums[frame.ID()]
		if s == nil {
			s = &sum{at: frame.Start(), hashes: [2]hash.Hash{sha256.New(), sha256.New()}, first: seq, cut: frame.Start() != [2]int64{}}
			c.sums[frame.ID()] = s
		} else if frame.End() == s.at {
			continue // stored twice
		}
		s.holed, s.at = s.holed || frame.Start() != s.at, frame.End()
		for chunk := range frame.Chunks() {
			s.hashes[chunk.Stream].Write(chunk.Data)
		}
	}
	return nil
}

func (c *OutputCheck) judge(id string, end *events.Finished) {
	s, streams := c.sums[id], [2]events.Stream{end.Stdout, end.Stderr}
	switch {
	case s == nil || s.first > end.LastFrame:
		c.absent = append(c.absent, absence{id, end.LastFrame})
		return
	case s.holed || s.at[0] < streams[0].Bytes || s.at[1] < streams[1].Bytes:
		c.report.Missing = append(c.report.Missing, id)
		return
	case s.cut:
		c.absent = append(c.absent, absence{id, c.after[id] + 1})
		return
	}
	for i, stream := range streams {
		if stream.SHA256 != "" && stream.SHA256 != hex.EncodeToString(s.hashes[i].Sum(nil)) {
			c.report.Altered = append(c.report.Altered, id)
			return
		}
	}
	c.report.Intact++
}

// Report returns the findings, once the whole log has been added.
func (c *OutputCheck) Report() OutputReport {
	report := c.report
	for _, a := range c.absent {
		if a.from < c.removed {
			report.Removed++
		} else {
			report.Missing = append(report.Missing, a.id)
		}
	}
	return report
}
