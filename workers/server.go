package workers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/ops/plumbing/transfer"
)

// fullDiskPatience is how long output waits for a full disk, holding its task still, before the
// task is given up. A report waits for as long as it takes.
const fullDiskPatience = time.Minute

// persist repeats a call until it gets an answer that a repetition would not change. Each attempt
// gets longer than the last: a request can be lost with its connection, or just be slow.
func persist[Req, Resp any](ctx context.Context, op wire.Op[Req, Resp], to rpc.Peer, req Req) (Resp, error) {
	for began, patience := time.Now(), 3*time.Second; ; {
		attempt, cancel := context.WithTimeout(ctx, patience)
		resp, err := rpc.Call(attempt, to, op, req)
		cancel()
		failure, answered := errors.AsType[*wire.Error](err)
		switch {
		case err == nil || ctx.Err() != nil || to.Conn.IsClosed():
			return resp, err
		case answered && failure.Code == wire.StoreFull && (string(op) == string(wire.OpFinish) || time.Since(began) < fullDiskPatience):
		case answered && failure.Code != wire.Unavailable:
			return resp, err
		case errors.Is(err, context.DeadlineExceeded):
			patience += patience / 2
		}
		select {
		case <-ctx.Done():
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func persisting[Req, Resp any](op wire.Op[Req, Resp], to rpc.Peer) func(context.Context, Req) (Resp, error) {
	return func(ctx context.Context, req Req) (Resp, error) { return persist(ctx, op, to, req) }
}

// A server is the orchestrator as the machine sees it.
type server struct{ *Worker }

func (s server) Blobs(project string) transfer.Server {
	return transfer.Server{Project: project, Get: persisting(wire.OpFetch, s.bulk)}
}

// Results names the execution in each request, so that its actor is charged for what is sent.
func (s server) Results(project, execution string) transfer.Server {
	blobs := s.Blobs(project)
	blobs.Offer = func(ctx context.Context, offer wire.Offer) (wire.Lacking, error) {
		offer.Execution = execution
		return persist(ctx, wire.OpOffer, s.bulk, offer)
	}
	blobs.Upload = func(ctx context.Context, upload wire.Upload) (wire.None, error) {
		upload.Execution = execution
		return persist(ctx, wire.OpUpload, s.bulk, upload)
	}
	return blobs
}

// Install waits for the install, which arrives as an assignment like any other.
func (s server) Install(ctx context.Context, execution, tool string) error {
	need, done := wire.Need{ID: events.NewID(), For: execution, Instance: s.instance, Tool: tool}, make(chan events.Finished, 1)
	s.mu.Lock()
	s.awaited[need.ID] = done
	s.mu.Unlock()
	defer func() {
		s.halt([]string{need.ID})
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.awaited, need.ID)
	}()
	if _, err := persist(ctx, wire.OpNeed, s.control, need); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case end := <-done:
		if end.Status != events.Succeeded {
			return fmt.Errorf("installing that ended as %s: see the output of execution %s", end.Status, need.ID)
		}
		return nil
	}
}
