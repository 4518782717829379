package wire

import (
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/runclerk/runclerk/events/lazy"
)

// Registries is the network grant for the package registries that the caller's tools use.
const Registries = "registries"

// A Destination is one entry of a network grant, in canonical form.
type Destination struct {
	Registries bool // the entry is [Registries], and the other fields are zero
	// Host is a lower-case ASCII name, an IP address without brackets, "*", or "*." and a name.
	Host string
	Port uint16 // zero stands for 80 and 443
}

const maxHostBytes = 253

// hostPattern wants a letter at the start of the last label, since resolvers read names such as
// 127.1 and 0x7f000001 as addresses.
var hostPattern = lazy.Regexp(`^([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z][a-z0-9_-]{0,62}$`)

// hostProfile maps a name as a resolver would, but admits the underscores that real hosts have.
var hostProfile = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))

// ParseDestination parses "registries", or a host with an optional ":port". The host is a name,
// an IP address (IPv6 in brackets before a port), "*.name" for every name below it, or "*".
func ParseDestination(entry string) (Destination, error) {
	invalid := func(why string) (Destination, error) {
		return Destination{}, Errorf(InvalidConfig, "the network entry %.300q %s", entry, why)
	}
	if len(entry) > 4*maxHostBytes {
		return invalid("is too long for a host name")
	}
	if strings.ContainsAny(entry, "/@") {
		return invalid(`is not a host: leave out any scheme, user, path or mask, as in "example.com:8080"`)
	}
	var d Destination
	host := entry
	if i := strings.LastIndexByte(entry, ':'); i >= 0 && (strings.Count(entry, ":") == 1 || strings.HasSuffix(entry[:i], "]")) {
		port, err := strconv.ParseUint(entry[i+1:], 10, 16)
		if err != nil || port == 0 {
			return invalid("needs a port from 1 to 65535 after the colon")
		}
		host, d.Port = entry[:i], uint16(port)
	}
	var ok bool
	d.Host, ok = canonicalHost(host)
	if !ok {
		return invalid(`is not valid: write "registries", "*", "*.example.com", "example.com", "example.com:8080" or an IP address`)
	}
	if d == (Destination{Host: Registries}) {
		return Destination{Registries: true}, nil
	}
	return d, nil
}

func canonicalHost(host string) (string, bool) {
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		addr, err := netip.ParseAddr(host[1 : len(host)-1])
		return addr.Unmap().String(), err == nil && addr.Is6() && addr.Zone() == ""
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().String(), addr.Zone() == ""
	}
	if host == "*" {
		return host, true
	}
	below := strings.TrimPrefix(host, "*.")
	name, err := hostProfile.ToASCII(below)
	name = strings.TrimSuffix(name, ".")
	ok := err == nil && utf8.ValidString(host) && len(name) <= maxHostBytes && hostPattern().MatchString(name)
	return host[:len(host)-len(below)] + name, ok
}

// String returns the entry in the form that [ParseDestination] reads.
func (d Destination) String() string {
	switch {
	case d.Registries:
		return Registries
	case d.Port == 0:
		return d.Host
	case strings.Contains(d.Host, ":"):
		return "[" + d.Host + "]:" + strconv.Itoa(int(d.Port))
	}
	return d.Host + ":" + strconv.Itoa(int(d.Port))
}

// Wildcard reports whether d names many hosts.
func (d Destination) Wildcard() bool { return strings.HasPrefix(d.Host, "*") }

// Loopback reports whether d names this machine's loopback interface.
func (d Destination) Loopback() bool {
	addr, err := netip.ParseAddr(d.Host)
	return d.Host == "localhost" || err == nil && addr.IsLoopback()
}

// Covers reports whether d includes target, which is one host and port.
// "*.example.com" does not cover example.com itself.
func (d Destination) Covers(target Destination) bool {
	if d.Port != target.Port && (d.Port != 0 || target.Port != 80 && target.Port != 443) {
		return false
	}
	if suffix, ok := strings.CutPrefix(d.Host, "*"); ok {
		return strings.HasSuffix(target.Host, suffix)
	}
	return d.Host == target.Host
}
