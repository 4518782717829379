package egress

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// Forwards are the forwarded ports of a loopback that several executions share. A port has one listener, whichever
// execution is granted it. All stay open until the last execution's processes have gone, so that no connection ends with
// another's command. A port that is taken fails no execution, and is tried again for the next.
type Forwards struct {
	Host *HostListeners
	// Loopback opens the shared loopback. Where it is nil there is one execution, and its own is used.
	Loopback func() (lo sandbox.Loopback, done func())

	mu   sync.Mutex
	open *openForwards // nil while there is no user

	usersMu sync.Mutex // is taken after mu, and never held for long
	users   []*Proxy
}

type openForwards struct {
	lo      sandbox.Loopback
	carrier *Proxy // owns the connections
	inside  map[uint16]net.Listener
	outside map[uint16]func() // each stops listening
	close   func()
}

// add opens the ports of an execution that are not open yet.
func (f *Forwards) add(p *Proxy, own sandbox.Loopback) (remove func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open == nil {
		f.open = f.begin(own)
	}
	f.usersMu.Lock()
	f.users = append(f.users, p)
	f.usersMu.Unlock()
	o := f.open
	for _, target := range p.hostTargets() {
		if o.inside[target.Port] != nil {
			continue
		}
		l, err := o.lo.Listen(target.Port)
		if err != nil {
			slog.Warn("a granted port of the host is not forwarded into a session", "error", err)
			continue
		}
		o.inside[target.Port] = l
		go serveTCP(o.carrier.ctx, l, func(task net.Conn) {
			f.record(target, p)
			o.carrier.carryToHost(task, target, p)
		})
	}
	for _, port := range p.config.Listen {
		if o.outside[port] != nil {
			continue
		}
		var err error
		o.outside[port], err = f.Host.share(port, func(visitor net.Conn) bool { return o.carrier.carryToTask(visitor, o.lo, port) })
		if err != nil {
			slog.Warn("a port under listen is not opened on the host", "error", err)
		}
	}
	return func() { f.remove(p) }
}

func (f *Forwards) begin(own sandbox.Loopback) *openForwards {
	lo, done := own, func() {}
	if f.Loopback != nil {
		lo, done = f.Loopback()
	}
	o := &openForwards{lo: lo, carrier: &Proxy{}, inside: map[uint16]net.Listener{}, outside: map[uint16]func(){}}
	var cancel func()
	o.carrier.ctx, cancel = context.WithCancel(context.Background())
	o.close = func() {
		for _, l := range o.inside {
			l.Close()
		}
		for _, stop := range o.outside {
			if stop != nil {
				stop()
			}
		}
		o.carrier.inFlight.wait()
		cancel()
		done()
	}
	return o
}

func (f *Forwards) remove(p *Proxy) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.usersMu.Lock()
	f.users = slices.DeleteFunc(f.users, func(user *Proxy) bool { return user == p })
	last := len(f.users) == 0
	f.usersMu.Unlock()
	if last {
		f.open.close()
		f.open = nil
	}
}

// record notes a connection for every user, since any may have made it. The opener of the port notes its own.
func (f *Forwards) record(target wire.Destination, opener *Proxy) {
	f.usersMu.Lock()
	defer f.usersMu.Unlock()
	for _, user := range f.users {
		if user != opener {
			user.log.record(target.String(), true)
		}
	}
}

// HostListeners are the ports of the host's loopback that lead into several sandboxes.
// A visitor reaches the newest of those in which something listens on the port.
type HostListeners struct {
	mu    sync.Mutex
	ports map[uint16]*hostListener
}

type hostListener struct {
	takers []*taker // the oldest first
	close  func()
}

// A taker serves a visitor to the end, or reports at once that it has no server for one.
type taker func(visitor net.Conn) bool

func (h *HostListeners) share(port uint16, take taker) (stop func(), err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ports[port] == nil {
		if err := h.listen(port); err != nil {
			return nil, err
		}
	}
	shared := h.ports[port]
	shared.takers = append(shared.takers, &take)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		shared.takers = slices.DeleteFunc(shared.takers, func(other *taker) bool { return other == &take })
		if len(shared.takers) == 0 {
			shared.close()
			delete(h.ports, port)
		}
	}, nil
}

func (h *HostListeners) listen(port uint16) error {
	l, err := listenOnHost(port)
	if err != nil {
		return err
	}
	shared := &hostListener{close: func() { l.Close() }}
	if h.ports == nil {
		h.ports = map[uint16]*hostListener{}
	}
	h.ports[port] = shared
	// Each taker ends its own connections, so the listener's context never ends.
	go serveTCP(context.Background(), l, func(visitor net.Conn) {
		h.mu.Lock()
		takers := slices.Clone(shared.takers)
		h.mu.Unlock()
		for _, take := range slices.Backward(takers) {
			if (*take)(visitor) {
				return
			}
		}
	})
	return nil
}
