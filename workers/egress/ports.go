package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// forwardPorts joins a private loopback to the host's: granted host ports appear inside, since
// database clients know no proxies, and the task's Listen ports appear outside.
// It returns the functions that close them, also with an error.
func (p *Proxy) forwardPorts(lo sandbox.Loopback) (closers []func(), err error) {
	for _, target := range p.hostTargets() {
		if slices.Contains(p.config.Listen, target.Port) {
			return nil, wire.Errorf(wire.InvalidConfig,
				"port %d is both the task's own, under listen, and the host's, under network: keep one of them in runclerk.toml", target.Port)
		}
	}
	if p.config.Forwards != nil {
		return []func(){p.config.Forwards.add(p, lo)}, nil
	}
	for _, target := range p.hostTargets() {
		l, err := lo.Listen(target.Port)
		if err != nil {
			return closers, fmt.Errorf("forwarding %s into the sandbox: %w", target, err)
		}
		closers = append(closers, func() { l.Close() })
		go serveTCP(p.ctx, l, func(task net.Conn) { p.carryToHost(task, target, p) })
	}
	for _, port := range slices.Compact(slices.Sorted(slices.Values(p.config.Listen))) {
		l, err := listenOnHost(port)
		if err != nil {
			return closers, err
		}
		closers = append(closers, func() { l.Close() })
		go serveTCP(p.ctx, l, func(visitor net.Conn) { p.carryToTask(visitor, lo, port) })
	}
	return closers, nil
}

func listenOnHost(port uint16) (net.Listener, error) {
	l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(int(port)))
	if err != nil {
		return nil, wire.Errorf(wire.Conflict,
			"cannot open port %d on the host's loopback (%v): stop the program that has it, or change listen in runclerk.toml", port, errors.Unwrap(err))
	}
	return l, nil
}

// carryToHost joins a task's connection to a port of the host's, if the grants of granted admit that.
func (p *Proxy) carryToHost(task net.Conn, target wire.Destination, granted *Proxy) {
	sent := p.inFlight.begin()
	defer sent()
	rt, err := granted.admit(p.ctx, target)
	if err != nil {
		return
	}
	if far, err := granted.connect(p.ctx, rt); err == nil {
		p.join(task, far, sent)
	}
}

// carryToTask joins a visitor to a port in the sandbox, and reports whether anything listened there.
func (p *Proxy) carryToTask(visitor net.Conn, lo sandbox.Loopback, port uint16) bool {
	task, err := lo.Dial(port)
	if err == nil {
		p.join(task, visitor, p.inFlight.begin())
	}
	return err == nil
}

// HostPorts returns the granted ports of the host's loopback. A sandbox that has no loopback of
// its own must let the task connect to them, since they are not forwarded there.
func (p *Proxy) HostPorts() []uint16 {
	_ = p.grants() // Attach reports the error.
	var ports []uint16
	for _, target := range p.hostTargets() {
		ports = append(ports, target.Port)
	}
	return ports
}

// hostTargets returns the granted destinations on the host's loopback, one for each port.
func (p *Proxy) hostTargets() []wire.Destination {
	var targets []wire.Destination
	for _, d := range p.allow {
		if !d.Loopback() {
			continue
		}
		ports := []uint16{d.Port}
		if d.Port == 0 {
			ports = []uint16{80, 443}
		}
		for _, port := range ports {
			if !slices.ContainsFunc(targets, func(t wire.Destination) bool { return t.Port == port }) {
				targets = append(targets, wire.Destination{Host: d.Host, Port: port})
			}
		}
	}
	return targets
}

func serveTCP(ctx context.Context, l net.Listener, handle func(net.Conn)) {
	l = bound(ctx, l)
	defer l.Close()
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		panics.Go("forwarding a port", func() {
			defer conn.Close()
			handle(conn)
		})
	}
}
