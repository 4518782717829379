package queries

import (
	"context"
	"errors"

	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/store/output"
)

// outputError returns the coded form of an error that says that output is not there, or nil.
func outputError(err error) *wire.Error {
	switch {
	case errors.Is(err, output.ErrRemoved):
		return wire.Errorf(wire.OutputRemoved, "%v", err)
	case errors.Is(err, frame.ErrMissing):
		return wire.Errorf(wire.StoreDamaged, "%v", err)
	}
	return nil
}

// replyBytes is the size past which a reply takes no further message.
const replyBytes = 1 << 20

// Frames returns the next frames. It waits for one, or for a new status, if there is none yet.
func (svc *Service) Frames(ctx context.Context, c access.Caller, read wire.ReadFrames) (reply wire.Messages, err error) {
	p, err := svc.Find(ctx, c, read.ID)
	if status := p.Status; err == nil && !status.Final() {
		p, err = svc.Core.Await(ctx, p.ID, milliseconds(read.WaitMS), func(now core.Progress) bool {
			return now.Extent.Last > read.After || now.Status != status
		})
	}
	if err != nil {
		return reply, err
	}
	if erased := svc.erasedOutput(p); erased != nil {
		return reply, erased
	}
	size := 0
	for stored, err := range svc.Store.Output.Frames(ctx, p.Extent, read.After) {
		if absent := outputError(err); absent != nil {
			return reply, absent
		} else if err != nil {
			return reply, err
		}
		reply.List = append(reply.List, wire.Message{Seq: stored.Seq, Data: stored.Frame})
		size += len(stored.Frame)
		if size >= replyBytes && stored.Seq < p.Extent.Last {
			return reply, nil
		}
	}
	reply.Done = p.Status.Final()
	return reply, nil
}

// Passage returns a stretch of output for the console. It waits for more, or for a new status, if there is none yet.
func (svc *Service) Passage(ctx context.Context, c access.Caller, read wire.ReadPassage) (passage wire.Passage, err error) {
	p, err := svc.Find(ctx, c, read.ID)
	if err == nil && !p.Status.Final() {
		p, err = svc.Core.Await(ctx, p.ID, milliseconds(read.WaitMS), func(now core.Progress) bool {
			return now.Extent.Size[0]+now.Extent.Size[1] > read.From || now.Status != read.Status
		})
	}
	if err != nil {
		return passage, err
	}
	if erased := svc.erasedOutput(p); erased != nil {
		return passage, erased
	}
	passage, err = svc.Store.Output.Passage(ctx, p.Extent, read)
	if absent := outputError(err); absent != nil {
		return passage, absent
	}
	passage.Status = p.Status
	return passage, err
}
