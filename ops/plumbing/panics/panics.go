// Package panics keeps a bug in one task or request from ending the whole process. The stack goes
// to the log, and whoever asked gets a short error. It must not hide a panic, or retry the work.
//
// Go can only recover a panic on the goroutine where it happens. So code that works for a task or a
// request starts its goroutines with [Go] or a [WaitGroup], or wraps their work in [Catch].
package panics

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
)

// Catch calls f, and turns a panic into an Internal error. doing completes "while", as in "reading a project".
func Catch(doing string, f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			p := withStack(value)
			slog.Error("a panic was caught", "while", doing, "panic", p.message, "stack", p.stack)
			err = wire.Errorf(wire.Internal, "runclerk met a bug of its own while %s (%s): please report it, with the log of the daemon, server or worker",
				doing, display.Clip(p.message, 200))
		}
	}()
	return f()
}

// Call is [Catch] for a function with a result.
func Call[T any](doing string, f func() (T, error)) (result T, err error) {
	err = Catch(doing, func() (err error) {
		result, err = f()
		return err
	})
	return result, err
}

// Log calls f, whose outcome nobody waits for, and only logs a panic.
func Log(doing string, f func()) {
	_ = Catch(doing, func() error { // Catch has logged it.
		f()
		return nil
	})
}

// Go is [Log] on a new goroutine.
func Go(doing string, f func()) { go Log(doing, f) }

// A WaitGroup is a [sync.WaitGroup] that hands a goroutine's panic to the one that waits for it.
type WaitGroup struct {
	group sync.WaitGroup
	first atomic.Pointer[recovered]
}

// Go calls f on a new goroutine.
func (g *WaitGroup) Go(f func()) {
	g.group.Go(func() {
		defer func() {
			if value := recover(); value != nil {
				g.first.CompareAndSwap(nil, withStack(value))
			}
		}()
		f()
	})
}

// Wait waits for every goroutine. If one has panicked, Wait then panics in its place.
func (g *WaitGroup) Wait() {
	g.group.Wait()
	if p := g.first.Load(); p != nil {
		panic(p)
	}
}

// recovered is a panic with the stack of the goroutine where it began.
type recovered struct{ message, stack string }

// Error is what the runtime prints if nothing catches the panic.
func (p *recovered) Error() string { return p.message + "\n\n" + p.stack }

func withStack(value any) *recovered {
	if p, ok := value.(*recovered); ok {
		return p
	}
	return &recovered{fmt.Sprint(value), string(debug.Stack())}
}
