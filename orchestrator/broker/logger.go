package broker

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/runclerk/runclerk/events/lazy"
)

// A logger passes on what the NATS server finds wrong, and keeps the error that stopped it.
type logger struct {
	fatal atomic.Pointer[error]
	// writeFailed is told at once that JetStream has stopped writing, which only its log says.
	writeFailed func(cause error)
}

// stopsWriting matches what JetStream logs when it stops a stream, or itself, after a failed write.
var stopsWriting = lazy.Regexp(`(?i)critical write error|disabling JetStream|will be disabled`)

func (l *logger) watch(format string, args []any) {
	if !stopsWriting().MatchString(format) {
		return
	}
	cause := fmt.Errorf(format, args...)
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			cause = err
		}
	}
	l.writeFailed(cause)
}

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

func (l *logger) Errorf(format string, args ...any) {
	l.watch(format, args)
	slog.Error("NATS", "said", fmt.Sprintf(format, args...))
}

func (l *logger) Warnf(format string, args ...any) {
	l.watch(format, args)
	if !strings.HasPrefix(format, "Maximum payloads") { // Advice on a setting, at every start.
		slog.Warn("NATS", "said", fmt.Sprintf(format, args...))
	}
}

func (*logger) Noticef(string, ...any) {}
func (*logger) Debugf(string, ...any)  {}
func (*logger) Tracef(string, ...any)  {}
