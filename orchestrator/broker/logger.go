package broker

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
)

// A logger passes on what the NATS server finds wrong, and keeps the error that stopped it.
type logger struct{ fatal atomic.Pointer[error] }

func (l *logger) err() error {
	if err := l.fatal.Load(); err != nil {
		return *err
	}
	return nil
}

func (l *logger) Fatalf(format string, args ...any) {
	l.fatal.CompareAndSwap(nil, new(fmt.Errorf(format, args...)))
	l.Errorf(format, args...)
}

func (*logger) Errorf(format string, args ...any) {
	slog.Error("NATS", "said", fmt.Sprintf(format, args...))
}

func (*logger) Warnf(format string, args ...any) {
	if !strings.HasPrefix(format, "Maximum payloads") { // Advice on a setting, at every start.
		slog.Warn("NATS", "said", fmt.Sprintf(format, args...))
	}
}

func (*logger) Noticef(string, ...any) {}
func (*logger) Debugf(string, ...any)  {}
func (*logger) Tracef(string, ...any)  {}
