package gateway

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// Serve serves HTTP until ctx ends. It then calls hurry, and lets open requests answer.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, hurry func()) error {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	hurry()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil { // A stream that a client holds open never ends by itself.
		return server.Close()
	}
	return nil
}
