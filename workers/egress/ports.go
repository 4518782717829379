package egress

import (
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
// It returns the listeners that it opened, also with an error.
func (p *Proxy) forwardPorts(lo sandbox.Loopback) (listeners []net.Listener, err error) {
	for _, target := range p.hostTargets() {
		if slices.Contains(p.config.Listen, target.Port) {
			return listeners, wire.Errorf(wire.InvalidConfig,
				"port %d is both the task's own, under listen, and the host's, under network: keep one of them in runclerk.toml", target.Port)
		}
		l, err := lo.Listen(target.Port)
		if err != nil {
			return listeners, fmt.Errorf("forwarding %s into the sandbox: %w", target, err)
		}
		listeners = append(listeners, l)
		go p.serveTCP(l, func(task net.Conn) {
			sent := p.inFlight.begin()
			defer sent()
			rt, err := p.admit(p.ctx, target)
			if err != nil {
				return
			}
			if far, err := p.connect(p.ctx, rt); err == nil {
				p.join(task, far, sent)
			}
		})
	}
	for _, port := range slices.Compact(slices.Sorted(slices.Values(p.config.Listen))) {
		l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(int(port)))
		if err != nil {
			return listeners, wire.Errorf(wire.Conflict,
				"cannot open port %d on the host's loopback (%v): stop the program that has it, or change listen in runclerk.toml", port, errors.Unwrap(err))
		}
		listeners = append(listeners, l)
		go p.serveTCP(l, func(visitor net.Conn) {
			if task, err := lo.Dial(port); err == nil {
				p.join(task, visitor, p.inFlight.begin())
			}
		})
	}
	return listeners, nil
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

func (p *Proxy) serveTCP(l net.Listener, handle func(net.Conn)) {
	l = bound(p.ctx, l)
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
