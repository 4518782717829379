package wire

import (
	"context"
	"encoding"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	fastjson "github.com/segmentio/encoding/json"
)

// Protocol is the version of this package's messages. Peers must agree on it.
const Protocol = 2

// MaxMessageBytes bounds one message. The largest are the catalogs of very large projects.
const MaxMessageBytes = 32 << 20

// Local is the principal of whoever owns the data directory.
const Local = "local"

// A message never says who published it, so the principal is part of each subject, and the broker
// lets a connection use only its own.
const (
	apiRoot    = "api."
	workerRoot = "worker."
	inboxRoot  = "inbox."
)

// API returns the prefix of the subjects on which a principal calls the orchestrator.
func API(principal string) string { return apiRoot + principal }

// Inbox returns the prefix of the subjects on which a principal gets its replies.
func Inbox(principal string) string { return inboxRoot + principal }

// WorkerPrefix returns the prefix of the subjects on which the orchestrator calls one worker.
func WorkerPrefix(session string) string { return workerRoot + session }

// Session returns the full name of one life of a worker. It holds the principal, so that nobody
// else can speak for it.
func Session(principal, id string) string { return principal + "." + id }

// Split returns the principal and the operation that a subject names.
func Split(subject string) (principal, op string) {
	_, rest, _ := strings.Cut(subject, ".")
	principal, _, _ = strings.Cut(rest, ".")
	return principal, subject[strings.LastIndexByte(subject, '.')+1:]
}

// A Peer is the other end of a call.
type Peer struct {
	Conn      *nats.Conn
	Prefix    string
	Shortcuts *Shortcuts
}

// An Op names an operation, and fixes the types of its request and its reply.
type Op[Req, Resp any] string

// None is an empty request or reply.
type None struct{}

// errorHeader marks a reply whose body is an [Error].
const errorHeader = "Error"

// Call sends the request and waits for the reply. An error that the peer returned is an [*Error].
func (op Op[Req, Resp]) Call(ctx context.Context, to Peer, req Req) (resp Resp, err error) {
	if handle := op.shortcut(to); handle != nil {
		if resp, err = handle(ctx, req); err != nil {
			err = AsError(err)
		}
		return resp, err
	}
	body, err := encode(req)
	if err != nil {
		return resp, err
	}
	msg, err := to.Conn.RequestWithContext(ctx, to.Prefix+"."+string(op), body)
	if err != nil {
		return resp, err
	}
	if msg.Header.Get(errorHeader) != "" {
		failure := new(Error)
		if err := decode(msg.Data, failure); err != nil {
			return resp, err
		}
		return resp, failure
	}
	return resp, decode(msg.Data, &resp)
}

// ErrSilent reports that a peer stopped answering while a call waited for it.
var ErrSilent = errors.New("the peer has stopped answering")

// probeInterval is how long a call waits before it checks on its peer, and probeTimeout how long
// the peer then has. A reply that is lost with its sender would otherwise be waited for in vain.
const (
	probeInterval = time.Second
	probeTimeout  = 3 * time.Second
)

// CallWatching is Call for a reply that may take long. It fails with [ErrSilent] once probe does.
func (op Op[Req, Resp]) CallWatching(ctx context.Context, to Peer, req Req, probe func(context.Context) error) (Resp, error) {
	if op.shortcut(to) != nil {
		return op.Call(ctx, to, req)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(probeInterval, func() {
		for ticker := time.NewTicker(probeInterval); ctx.Err() == nil; <-ticker.C {
			attempt, stop := context.WithTimeout(ctx, probeTimeout)
			if err := probe(attempt); err != nil && !Is(err, RateLimited) {
				cancel(ErrSilent)
			}
			stop()
		}
	}).Stop()
	resp, err := op.Call(ctx, to, req)
	if err != nil && errors.Is(context.Cause(ctx), ErrSilent) {
		err = ErrSilent
	}
	return resp, err
}

// Send sends the request and expects no reply.
func (op Op[Req, Resp]) Send(to Peer, req Req) error {
	body, err := encode(req)
	if err != nil {
		return err
	}
	return to.Conn.Publish(to.Prefix+"."+string(op), body)
}

// Answer decodes a message, hands it to handle, and replies if the sender waits for that.
func (op Op[Req, Resp]) Answer(msg *nats.Msg, handle func(Req) (Resp, error)) {
	var req Req
	if err := decode(msg.Data, &req); err != nil {
		Fail(msg, Errorf(InvalidRequest, "unreadable %s request: %v", op, err))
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
	failure := AsError(err)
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
	if len(body) > MaxMessageBytes {
		return nil, Errorf(LimitExceeded, "the message is %d MiB and the limit is %d MiB: send less at once", len(body)>>20, MaxMessageBytes>>20)
	}
	return body, err
}

func decode(body []byte, v any) error {
	if binary, ok := v.(encoding.BinaryUnmarshaler); ok {
		return binary.UnmarshalBinary(body)
	}
	return fastjson.Unmarshal(body, v)
}

// Bytes is a request or reply of raw bytes.
type Bytes []byte

// MarshalBinary returns the bytes, uncopied.
func (b Bytes) MarshalBinary() ([]byte, error) { return b, nil }

// UnmarshalBinary keeps the message's own memory, which nothing else uses.
func (b *Bytes) UnmarshalBinary(data []byte) error {
	*b = data
	return nil
}
