package egress

import (
	"slices"
	"sync"

	"github.com/runclerk/runclerk/events"
)

// maxHosts bounds the allowed destinations in a record, and the refused ones apart from them, so
// that neither kind can crowd out the other.
const maxHosts = 100

// OtherHosts is the Address under which destinations past the bound are counted together.
const OtherHosts = "(others)"

type hostLog struct {
	mu    sync.Mutex
	hosts []events.Host
}

// Hosts returns each destination that was reached or refused, in order of first use: at most 100
// of each kind, then [OtherHosts]. Each plain HTTP request counts as a connection.
func (p *Proxy) Hosts() []events.Host {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	return slices.Clone(p.log.hosts)
}

func (l *hostLog) record(address string, allowed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	alike := 0
	for i := range l.hosts {
		h := &l.hosts[i]
		if h.Allowed != allowed {
			continue
		}
		if h.Address == address || h.Address == OtherHosts {
			h.Connections++
			return
		}
		alike++
	}
	if alike == maxHosts {
		address = OtherHosts
	}
	l.hosts = append(l.hosts, events.Host{Address: address, Allowed: allowed, Connections: 1})
}
