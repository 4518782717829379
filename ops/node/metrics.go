package node

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/gateway"
)

func (n *node) serveMetrics() (stop func(), err error) {
	n.metrics.Orchestrator(func(ctx context.Context) (wire.Status, bool, error) {
		o := n.leader.Load()
		if o == nil {
			return wire.Status{}, false, nil
		}
		status, err := o.Status(ctx)
		return status, true, err
	})
	return listenForScrapes(n.host.Config.MetricsListen, n.metrics.Handler())
}

// listenForScrapes does nothing if there is no address.
func listenForScrapes(address string, handler http.Handler) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serving metrics: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		if err := gateway.Serve(ctx, listener, handler, func() {}); err != nil {
			slog.Error("serving metrics", "error", err)
		}
	}()
	return stop, nil
}
