package client

import (
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
)

// Look returns an execution's status, and part of its output.
func (c *Client) Look(ctx context.Context, look wire.Look) (wire.View, error) {
	return Call(ctx, c, wire.OpLook, look)
}

// Output hands an execution's exact output to emit, in the order it was written. With follow it
// goes on until the execution is over, and calls idle now and then while there is nothing new.
func (c *Client) Output(ctx context.Context, id string, follow bool, emit func(frame.Chunk) error, idle func()) error {
	read := wire.ReadFrames{ID: id}
	if follow {
		read.WaitMS = time.Second.Milliseconds()
	}
	return c.readFrames(ctx, read, func() (wire.Messages, error) { return Call(ctx, c, wire.OpFrames, read) }, emit, idle)
}

// readFrames emits the frames that first returns, and those after them. It follows the execution if read waits.
func (c *Client) readFrames(ctx context.Context, read wire.ReadFrames, first func() (wire.Messages, error), emit func(frame.Chunk) error, idle func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	follow := read.WaitMS > 0
	var at [2]int64
	for next := first; ; {
		got, err := next()
		if len(got.List) > 0 {
			read.After = got.List[len(got.List)-1].Seq
		}
		last := err != nil || got.Done || !follow && len(got.List) == 0
		if !last {
			next = prefetch(ctx, c, wire.OpFrames, read)
		}
		for _, msg := range got.List {
			f, err := frame.Parse(msg.Data)
			switch {
			case err != nil:
				return err
			case f.End() == at:
				continue // stored twice, on either side of a reply
			case f.Start() != at:
				return frame.ErrMissing
			}
			for chunk := range f.Chunks() {
				if err := emit(chunk); err != nil {
					return err
				}
			}
			at = f.End()
		}
		if last {
			return err
		}
		if len(got.List) == 0 && idle != nil {
			idle()
		}
	}
}

// History yields the encoded records that match, newest first: at most the filter's limit, or all
// if that is zero.
func (c *Client) History(ctx context.Context, filter wire.Filter) iter.Seq2[json.RawMessage, error] {
	return pages(filter, func(f wire.Filter) ([]json.RawMessage, uint64, error) {
		page, err := Call(ctx, c, wire.OpHistory, f)
		return page.Records, page.Next, err
	})
}

// Notices yields the stored lines of the events that belong to no execution, as History does records.
func (c *Client) Notices(ctx context.Context, filter wire.Filter) iter.Seq2[json.RawMessage, error] {
	return pages(filter, func(f wire.Filter) ([]json.RawMessage, uint64, error) {
		page, err := Call(ctx, c, wire.OpNotices, f)
		return page.Lines, page.Next, err
	})
}

func pages(filter wire.Filter, fetch func(wire.Filter) ([]json.RawMessage, uint64, error)) iter.Seq2[json.RawMessage, error] {
	return func(yield func(json.RawMessage, error) bool) {
		left := filter.Limit
		if left <= 0 || left > wire.MaxPage {
			filter.Limit = wire.MaxPage
		}
		for {
			rows, next, err := fetch(filter)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, row := range rows {
				left--
				if !yield(row, nil) || left == 0 {
					return
				}
			}
			filter.Before = next
			if next == 0 {
				return
			}
		}
	}
}

// Records is [Client.History], decoded.
func (c *Client) Records(ctx context.Context, filter wire.Filter) (records []wire.Record, err error) {
	for row, err := range c.History(ctx, filter) {
		var record wire.Record
		if err == nil {
			err = json.Unmarshal(row, &record)
		}
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

// ParseLines decodes stored lines.
func ParseLines(lines []json.RawMessage) (list []events.Event, err error) {
	for _, line := range lines {
		e, err := events.Parse(line)
		if err != nil {
			return nil, err
		}
		list = append(list, e)
	}
	return list, nil
}

// List returns the tasks that the caller may run.
func (c *Client) List(ctx context.Context, source wire.Source) (wire.Listing, error) {
	return Call(ctx, c, wire.OpList, source)
}
