package machine

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// The orchestrator holds grants to a worker's ceiling, but it sees only their text. Only the worker
// knows what a name resolves to, and which addresses are its own.

// checkCeiling fails if an execution of a snapshot would get more than the worker's owner allows.
func (m *Machine) checkCeiling(grants events.Grants, level events.Level) error {
	if need := m.Config.Ceiling.Exceeded(grants); need != "" || level != m.Config.Level && !grants.Unconfined {
		return fmt.Errorf("this worker does not allow what it is granted (--allow %s)", need)
	}
	if m.Config.Ceiling.Ports {
		return nil
	}
	return checkGrantedAddresses(grants.Network, net.InterfaceAddrs)
}

// outward resolves the hosts that a project's grants name, and keeps them from this machine's own
// and link-local addresses.
type outward struct{ granted []string }

func (o outward) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, network, host)
	named := slices.ContainsFunc(o.granted, func(entry string) bool {
		d, _ := wire.ParseDestination(entry) // A malformed entry names nothing.
		return d.Host == host
	})
	if err == nil && named {
		err = checkOutward(host, addresses, net.InterfaceAddrs)
	}
	if err != nil {
		return nil, err
	}
	return addresses, nil
}

// checkGrantedAddresses is the same check for the grants that are addresses, which nothing resolves.
func checkGrantedAddresses(granted []string, own func() ([]net.Addr, error)) error {
	for _, entry := range granted {
		d, _ := wire.ParseDestination(entry) // A malformed entry names nothing.
		if addr, err := netip.ParseAddr(d.Host); err == nil {
			if err := checkOutward(d.Host, []netip.Addr{addr}, own); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkOutward(host string, addresses []netip.Addr, own func() ([]net.Addr, error)) error {
	interfaces, err := own()
	if err != nil {
		return fmt.Errorf("listing the worker's addresses: %w", err)
	}
	for _, addr := range addresses {
		isOwn := slices.ContainsFunc(interfaces, func(a net.Addr) bool {
			network, ok := a.(*net.IPNet)
			return ok && network.IP.Equal(addr.AsSlice())
		})
		if isOwn || !addr.Unmap().IsGlobalUnicast() {
			return fmt.Errorf("%s is an address of the worker itself, which needs --allow ports", host)
		}
	}
	return nil
}
