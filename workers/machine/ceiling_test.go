package machine

import (
	"net"
	"testing"
)

func TestTheCeilingCoversEachAddressOfTheWorkerItself(t *testing.T) {
	own := func() ([]net.Addr, error) {
		return []net.Addr{
			&net.IPNet{IP: net.ParseIP("192.0.2.7"), Mask: net.CIDRMask(24, 32)},
			&net.IPNet{IP: net.ParseIP("2001:db8::7"), Mask: net.CIDRMask(64, 128)},
		}, nil
	}
	for entry, refused := range map[string]bool{
		"192.0.2.7:5432": true, "[::ffff:192.0.2.7]:5432": true, "[2001:db8::7]:22": true,
		"192.0.2.8:5432": false, "example.com": false, "registries": false,
	} {
		if err := checkGrantedAddresses([]string{entry}, own); (err != nil) != refused {
			t.Errorf("%s: %v", entry, err)
		}
	}
}
