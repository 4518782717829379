package rpc

import (
	"context"
	"sync"

	"github.com/runclerk/runclerk/events/wire"
)

// Shortcuts lets a call skip NATS when both ends are in one process. The operation and its handler are the same either
// way. That saves six copies of all output, and saves a short task the round trips for its inspection and its report.
// Claims and assignments never use it. A nil Shortcuts has none.
type Shortcuts struct{ handlers sync.Map }

type shortcut struct{ prefix, op string }

// Shorten offers a handler to the callers of a prefix. They share memory with it: it must not keep
// a request, and they must not change a reply.
func Shorten[Req, Resp any](s *Shortcuts, prefix string, op wire.Op[Req, Resp], handle func(context.Context, Req) (Resp, error)) {
	if s != nil {
		s.handlers.Store(shortcut{prefix, string(op)}, handle)
	}
}

func shortcutFor[Req, Resp any](to Peer, op wire.Op[Req, Resp]) func(context.Context, Req) (Resp, error) {
	if to.Shortcuts == nil {
		return nil
	}
	handle, _ := to.Shortcuts.handlers.Load(shortcut{to.Prefix, string(op)})
	typed, _ := handle.(func(context.Context, Req) (Resp, error))
	return typed
}
