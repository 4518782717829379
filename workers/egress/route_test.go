package egress

import (
	"net"
	"net/netip"
	"strings"
	"testing"
)

func TestIsPublic(t *testing.T) {
	own := []net.Addr{&net.IPNet{IP: net.ParseIP("198.51.100.1"), Mask: net.CIDRMask(24, 32)}}
	for want, list := range map[bool]string{
		true: "198.51.100.2 172.32.0.1 2001:db8::1 64:ff9b::198.51.100.2",
		false: "198.51.100.1 127.0.0.2 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 224.0.0.1 255.255.255.255 " +
			":: ::1 fe80::1%eth0 fd00::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::",
	} {
		for address := range strings.FieldsSeq(list) {
			if got := isPublic(netip.MustParseAddr(address), own); got != want {
				t.Errorf("isPublic(%s) = %v", address, got)
			}
		}
	}
}
