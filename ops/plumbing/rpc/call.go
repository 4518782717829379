// Package rpc carries the operations of package wire over NATS: it calls, answers and watches a peer.
// It knows no operation by name, and does not decide who may call one.
package rpc

import (
	"context"
	"encoding"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	fastjson "github.com/segmentio/encoding/json"

	"github.com/runclerk/runclerk/events/wire"
)

// A Peer is the other end of a call.
type Peer struct {
	Conn      *nats.Conn
	Prefix    string
	Shortcuts *Shortcuts
}

// errorHeader marks a reply whose body is a [wire.Error].
const errorHeader = "Error"

// Call sends the request and waits for the reply. An error that the peer returned is an [*wire.Error].
func Call[Req, Resp any](ctx context.Context, to Peer, op wire.Op[Req, Resp], req Req) (resp Resp, err error) {
	if handle := shortcutFor(to, op); handle != nil {
		if resp, err = handle(ctx, req); err != nil {
			err = wire.AsError(err)
		}
		return resp, err
	}
	body, err := encode(req)
	if err != nil {
		return resp, err
	}
	msg, err := to.Conn.RequestWithContext(ctx, wire.Subject(to.Prefix, string(op)), body)
	if err != nil {
		return resp, err
	}
	if msg.Header.Get(errorHeader) != "" {
		failure := new(wire.Error)
		if err := decode(msg.Data, failure); err != nil {
			return resp, err
		}
		return resp, failure
	}
	return resp, decode(msg.Data, &resp)
}

// ErrSilent reports that a peer stopped answering while a call waited for it.
var ErrSilent = errors.New("the peer has stopped answering")

// probeInterval is how long a call waits before it checks on its peer, and probeTimeout is how long the peer has to
// answer. Without the check, a call to a peer that has died would wait until its context ends.
const (
	probeInterval = time.Second
	probeTimeout  = 3 * time.Second
)

// CallWatching is Call for a reply that may take long. It fails with [ErrSilent] once probe does.
func CallWatching[Req, Resp any](ctx context.Context, to Peer, op wire.Op[Req, Resp], req Req, probe func(context.Context) error) (Resp, error) {
	if shortcutFor(to, op) != nil {
		return Call(ctx, to, op, req)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(probeInterval, func() {
		for ticker := time.NewTicker(probeInterval); ctx.Err() == nil; <-ticker.C {
			attempt, stop := context.WithTimeout(ctx, probeTimeout)
			if err := probe(attempt); err != nil && !wire.Is(err, wire.RateLimited) {
				cancel(ErrSilent)
			}
			stop()
		}
	}).Stop()
	resp, err := Call(ctx, to, op, req)
	if err != nil && errors.Is(context.Cause(ctx), ErrSilent) {
		err = ErrSilent
	}
	return resp, err
}

// WhileAwaited returns a context that ends when the caller's connection has closed, so that nobody waits for the reply.
// It polls a subject next to the reply's. A connected caller is subscribed to that too and ignores the message.
// Otherwise the broker reports that there are no responders.
func WhileAwaited(ctx context.Context, conn *nats.Conn, replyTo string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	watch := time.AfterFunc(awaitedInterval, func() {
		defer cancel()
		for ctx.Err() == nil {
			attempt, stop := context.WithTimeout(ctx, awaitedInterval)
			_, err := conn.RequestWithContext(attempt, replyTo+"-awaited", nil)
			if errors.Is(err, nats.ErrNoResponders) {
				cancel()
			}
			<-attempt.Done()
			stop()
		}
	})
	return ctx, func() {
		watch.Stop()
		cancel()
	}
}

const awaitedInterval = 500 * time.Millisecond

// Send sends the request and expects no reply.
func Send[Req, Resp any](to Peer, op wire.Op[Req, Resp], req Req) error {
	body, err := encode(req)
	if err != nil {
		return err
	}
	return to.Conn.Publish(wire.Subject(to.Prefix, string(op)), body)
}

// Answer decodes a message, hands it to handle, and replies if the sender waits for that.
func Answer[Req, Resp any](msg *nats.Msg, op wire.Op[Req, Resp], handle func(Req) (Resp, error)) {
	var req Req
	if err := decode(msg.Data, &req); err != nil {
		Fail(msg, wire.Errorf(wire.InvalidRequest, "unreadable %s request: %v", op, err))
		return
	}
	resp, err := handle(req)
	if msg.Reply == "" {
		return
	}
	var body []byte
	if err == nil {
		body, err = encode(resp)
	}
	if err != nil {
		Fail(msg, err)
		return
	}
	_ = msg.Respond(body) // A caller that cannot be reached asks again.
}

// Fail replies to a message with an error.
func Fail(msg *nats.Msg, err error) {
	failure := wire.AsError(err)
	body, _ := json.Marshal(failure) // Strings always encode.
	_ = msg.RespondMsg(&nats.Msg{Header: nats.Header{errorHeader: {string(failure.Code)}}, Data: body})
}

// encode writes bulk data in its own binary form, and all else as JSON.
func encode(v any) (body []byte, err error) {
	if binary, ok := v.(encoding.BinaryMarshaler); ok {
		body, err = binary.MarshalBinary()
	} else {
		body, err = json.Marshal(v)
	}
	if len(body) > wire.MaxMessageBytes {
		return nil, wire.Errorf(wire.LimitExceeded, "the message is %d MiB and the limit is %d MiB: send less at once", len(body)>>20, wire.MaxMessageBytes>>20)
	}
	return body, err
}

func decode(body []byte, v any) error {
	if binary, ok := v.(encoding.BinaryUnmarshaler); ok {
		return binary.UnmarshalBinary(body)
	}
	return fastjson.Unmarshal(body, v)
}
