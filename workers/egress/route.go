package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
)

// A route is the way to an admitted destination: addresses that were checked, or an upstream proxy.
type route struct {
	target    wire.Destination
	addresses []netip.Addr
	upstream  *url.URL
}

// A refusal says why the grants do not admit a destination.
type refusal struct {
	target wire.Destination
	why    string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the sandbox refused a connection to %s: %s. To grant it, add %q to network in runclerk.toml and run `runclerk trust`.",
		r.target, r.why, r.target)
}

// admit decides on a destination and records the decision.
func (p *Proxy) admit(ctx context.Context, target wire.Destination) (rt *route, err error) {
	defer func() {
		_, refused := errors.AsType[*refusal](err)
		p.log.record(target.String(), !refused)
	}()
	exact, wildcard := false, slices.ContainsFunc(p.public, func(d wire.Destination) bool { return d.Covers(target) })
	for _, d := range p.allow {
		if d.Covers(target) {
			exact, wildcard = exact || !d.Wildcard(), true
		}
	}
	// No person named a host that a registry declares, so it gets only the rights of a wildcard.
	if !wildcard && !p.registry.declares(target, p.fetch) {
		return nil, &refusal{target, "no network grant covers it"}
	}
	return p.plan(ctx, target, !exact)
}

// plan resolves a destination. It does so only once, so that we dial the addresses that we checked.
func (p *Proxy) plan(ctx context.Context, target wire.Destination, publicOnly bool) (*route, error) {
	rt := &route{target: target, upstream: p.upstreamFor(target)}
	if rt.upstream != nil && !publicOnly {
		return rt, nil
	}
	notPublic := &refusal{target, "it is not a public address, which only an exact entry reaches"}
	addresses, err := p.resolve(ctx, target.Host)
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound && rt.upstream != nil {
		// Behind a proxy, outside names often do not resolve here at all. The proxy must judge those.
		if !strings.Contains(target.Host, ".") || strings.HasSuffix(target.Host, ".localhost") {
			return nil, notPublic
		}
		return rt, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot resolve %s: %w", target.Host, err)
	}
	rt.addresses = addresses
	if publicOnly {
		if rt.addresses, err = public(addresses); err != nil {
			return nil, err
		}
		// An upstream proxy picks among the addresses itself.
		if len(rt.addresses) == 0 || rt.upstream != nil && len(rt.addresses) < len(addresses) {
			return nil, notPublic
		}
	}
	return rt, nil
}

func (p *Proxy) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	addresses, err := p.config.Resolver.LookupNetIP(ctx, "ip", host)
	unmapped := make([]netip.Addr, len(addresses))
	for i, addr := range addresses {
		unmapped[i] = addr.Unmap()
	}
	return unmapped, err
}

// public returns the addresses that belong neither to a private network nor to this machine.
func public(addresses []netip.Addr) ([]netip.Addr, error) {
	own, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("listing this machine's addresses: %w", err)
	}
	return slices.DeleteFunc(slices.Clone(addresses), func(addr netip.Addr) bool { return !isPublic(addr, own) }), nil
}

// reserved lists what netip calls global and not private, but is no host on the internet.
var reserved = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("100.64.0.0/10"),    // carrier NAT, and overlay networks
	netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
	netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"),
	netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("::/96"),
	netip.MustParsePrefix("64:ff9b:1::/48"),
	netip.MustParsePrefix("2001::/32"), // Teredo and 6to4 wrap any IPv4 address
	netip.MustParsePrefix("2002::/16"),
	netip.MustParsePrefix("fec0::/10"),
}

var nat64 = netip.MustParsePrefix("64:ff9b::/96")

func isPublic(addr netip.Addr, own []net.Addr) bool {
	addr = addr.WithZone("").Unmap()
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	return addr.IsGlobalUnicast() && !addr.IsPrivate() &&
		!slices.ContainsFunc(reserved, func(p netip.Prefix) bool { return p.Contains(addr) }) &&
		!slices.ContainsFunc(own, func(a net.Addr) bool {
			network, ok := a.(*net.IPNet)
			return ok && network.IP.Equal(addr.AsSlice())
		})
}
