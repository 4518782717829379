package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/wire"
)

// serviceFlags are those of the commands that run as services.
type serviceFlags struct{ format, level, metrics string }

func (f *serviceFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.metrics, "metrics-listen", "", "serve Prometheus metrics at /metrics on this `ADDR`, with no token")
	cmd.Flags().StringVar(&f.format, "log-format", "text", "write messages to stderr as `text` or json")
	cmd.Flags().StringVar(&f.level, "log-level", "info", "the least `LEVEL` to write: debug, info, warn or error")
}

func (f *serviceFlags) apply() error {
	var level slog.Level
	if level.UnmarshalText([]byte(f.level)) != nil {
		return errors.New("--log-level must be debug, info, warn or error")
	}
	switch options := (&slog.HandlerOptions{Level: level}); f.format {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, options)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, options)))
	default:
		return errors.New("--log-format must be text or json")
	}
	return nil
}

func (n *node) serveMetrics(address string) (stop func(), err error) {
	n.metrics.Orchestrator(func(ctx context.Context) (wire.Status, bool, error) {
		o := n.leader.Load()
		if o == nil {
			return wire.Status{}, false, nil
		}
		status, err := o.Status(ctx)
		return status, true, err
	})
	return listenForScrapes(address, n.metrics.Handler())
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
		if err := serveUntil(ctx, listener, handler, func() {}); err != nil {
			slog.Error("serving metrics", "error", err)
		}
	}()
	return stop, nil
}
