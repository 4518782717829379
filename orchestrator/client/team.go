package client

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/ops/plumbing/transfer"
)

// Files is the caller's working trees, for a client of a team server.
type Files interface {
	// Name returns a source that says how the server knows a local source's project, and sends nothing.
	Name(ctx context.Context, local wire.Source) (wire.Source, error)
	// Send uploads the project that a local source means, and returns the source that names its snapshot.
	Send(ctx context.Context, c *Client, local wire.Source) (wire.Source, error)
	// Expect notes that an execution's changes belong in the folder that its source was sent from.
	Expect(id, dir string) error
	// Forget undoes Expect, for a command that was refused.
	Forget(id string)
	// Awaits reports whether an execution's changes are expected, and not yet all back.
	Awaits(id string) bool
	// Receive brings back what a finished execution changed, if that is expected, and says what it did.
	Receive(ctx context.Context, c *Client, x events.Execution) (notes []string, err error)
}

// noFiles is the [Files] of a client that sends no working tree: a local one, whose tasks run in the
// folder itself, or a team's that has no folders.
type noFiles struct{}

func (noFiles) Name(_ context.Context, local wire.Source) (wire.Source, error) {
	return local, wire.Errorf(wire.InvalidRequest, "a project's name comes from its working tree: run this in a checkout, logged in to a team server")
}

func (noFiles) Send(_ context.Context, _ *Client, local wire.Source) (wire.Source, error) {
	return local, nil
}

func (noFiles) Expect(string, string) error                                          { return nil }
func (noFiles) Forget(string)                                                        {}
func (noFiles) Awaits(string) bool                                                   { return false }
func (noFiles) Receive(context.Context, *Client, events.Execution) ([]string, error) { return nil, nil }

// NewTeam returns a client of a team server. With no files it can name only pushed projects.
func NewTeam(dialer Dialer, lookup func(string) (string, bool), files Files) *Client {
	c := New(dialer, lookup)
	c.team = true
	if files != nil {
		c.files = files
	}
	return c
}

// Team reports whether commands go to a team server, and not to this machine's daemon.
func (c *Client) Team() bool { return c.team }

// send replaces a request's local source by its snapshot. Nothing of the caller's environment
// goes with that but the settings that choose tasks.
func (c *Client) send(ctx context.Context, req any) (err error) {
	sourced, ok := req.(wire.Sourced)
	if !c.team || !ok {
		return nil
	}
	source := sourced.SourceField()
	if query, ok := req.(*wire.MiseQuery); ok && !query.View.OfProject() {
		*source = wire.Source{}
	}
	if source.InFolder() {
		*source, err = c.files.Send(ctx, c, *source)
	}
	env := source.Env.ConfigChoice()
	env["TASK_MCP_MODE"] = source.Env["TASK_MCP_MODE"]
	source.Env = env
	return err
}

// Settle brings back the files that a finished remote execution changed, and notes that in the view.
// An error means that they are not all back, which the caller must report as a failure.
func (c *Client) Settle(ctx context.Context, view *wire.View) error {
	if !view.Execution.Status.Final() {
		return nil
	}
	notes, err := c.files.Receive(ctx, c, view.Execution)
	view.Notes = append(view.Notes, notes...)
	return err
}

// NoteUnsettled is for a caller that only reads. It notes in the view if [Client.Settle] has files to bring back.
func (c *Client) NoteUnsettled(view *wire.View) {
	if x := view.Execution; x.Finished != nil && x.Finished.Result != "" && c.files.Awaits(x.ID) {
		view.Notes = append(view.Notes, "the files that it changed have not come back yet: the tool wait brings them")
	}
}

// Blobs returns a project's blobs on the server.
func (c *Client) Blobs(project string) transfer.Server {
	return transfer.Server{Project: project, Offer: calling(c, wire.OpOffer), Upload: calling(c, wire.OpUpload), Get: calling(c, wire.OpFetch)}
}

// calling returns a function that calls op, and that waits and retries when a large transfer hits the rate limit.
func calling[Req, Resp any](c *Client, op wire.Op[Req, Resp]) func(context.Context, Req) (Resp, error) {
	return func(ctx context.Context, req Req) (Resp, error) {
		for {
			resp, err := Call(ctx, c, op, req)
			if !wire.Is(err, wire.RateLimited) {
				return resp, err
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// attempt sends a request once. It turns a broken connection into an Unavailable error.
func attempt[Req, Resp any](ctx context.Context, c *Client, peer rpc.Peer, op wire.Op[Req, Resp], req Req) (resp Resp, err error) {
	single := !c.team && peer.Conn.ConnectedClusterName() == ""
	if single {
		resp, err = rpc.Call(ctx, peer, op, req)
	} else {
		// In a cluster the connection outlives the leader that has the request.
		sent := time.Now()
		resp, err = rpc.CallWatching(ctx, peer, op, req, func(ctx context.Context) error {
			waited := time.Since(sent)
			hello, err := rpc.Call(ctx, peer, wire.OpHello, wire.Greet())
			if wire.Is(err, wire.LimitExceeded) { // It answered, so it is still there.
				return nil
			}
			if err == nil && hello.AgeMS < waited.Milliseconds() {
				err = rpc.ErrSilent
			}
			return err
		})
	}
	if _, answered := errors.AsType[*wire.Error](err); err == nil || answered || ctx.Err() != nil {
		return resp, err
	}
	if !errors.Is(err, nats.ErrNoResponders) && !errors.Is(err, rpc.ErrSilent) && peer.Conn.IsConnected() {
		return resp, err
	}
	if errors.Is(err, nats.ErrNoResponders) {
		if err := checkProtocol(ctx, peer); err != nil {
			return resp, err
		}
	}
	if single {
		return resp, wire.Errorf(wire.Unavailable, "runclerk does not answer (%v): `runclerk status` says how it stands", err)
	}
	peer.Conn.Close() // The next dial tries another node, in case this one is cut off from the rest.
	return resp, wire.Errorf(wire.Unavailable, "the team server has no leader: it is restarting, or its cluster has lost its quorum")
}

// checkProtocol tells a server of another protocol from one that is not there.
func checkProtocol(ctx context.Context, peer rpc.Peer) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	hello, err := rpc.Call(ctx, peer, wire.OpHello, wire.Greet())
	if err == nil && hello.Build.Protocol != wire.Protocol {
		return wire.Errorf(wire.Conflict, "the server is runclerk %s (protocol %d), and this runclerk has protocol %d, so nothing was done: upgrade whichever is older, and start it again",
			display.Clip(hello.Build.Version, 100), hello.Build.Protocol, wire.Protocol)
	}
	return nil
}

type contextKey struct{}

// NewContext returns a context that carries the client of whoever made an HTTP request.
func NewContext(ctx context.Context, c *Client) context.Context {
	return context.WithValue(ctx, contextKey{}, c)
}

// FromContext returns what NewContext put in, or nil.
func FromContext(ctx context.Context) *Client {
	c, _ := ctx.Value(contextKey{}).(*Client)
	return c
}
