package wire_test

import (
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
)

// destinations maps entries to their canonical form, or to "" if they are invalid.
var destinations = map[string]string{
	"registries": "registries", "Registries": "registries", "*": "*", "*:22": "*:22",
	"Example.COM.": "example.com", "*.example.com:8443": "*.example.com:8443", "db_1": "db_1",
	"r3---sn.example.com": "r3---sn.example.com", "bücher.example": "xn--bcher-kva.example",
	"127.0.0.1:5432": "127.0.0.1:5432", "::1": "::1", "[::1]": "::1", "[0::1]:80": "[::1]:80", "::ffff:127.0.0.1": "127.0.0.1",
	"": "", ":80": "", "a:": "", "a:0": "", "a:65536": "", "a:+1": "", "a:http": "", "a b": "", "a..b": "", "-a": "",
	"https://example.com": "", "u@example.com": "", "10.0.0.0/8": "", "*example.com": "", "a.*.com": "", "*.": "", "*.0.0.1": "",
	"127.1": "", "2130706433": "", "0x7f000001": "", "[127.0.0.1]": "", "fe80::1%eth0": "", "a\n": "", "\xb1": "",
	strings.Repeat("a.", 130) + "a": "",
}

func TestParseDestination(t *testing.T) {
	for entry, want := range destinations {
		d, err := wire.ParseDestination(entry)
		if d.String() != want || wire.Is(err, wire.InvalidConfig) != (want == "") {
			t.Errorf("ParseDestination(%q) = %q, %v; want %q", entry, d, err, want)
		}
	}
}

func TestDestinationCovers(t *testing.T) {
	for pair, want := range map[string]bool{
		"a.test a.test:80": true, "a.test a.test:443": true, "a.test a.test:22": false, "a.test b.a.test:80": false,
		"a.test:22 a.test:22": true, "a.test:22 a.test:443": false,
		"*.a.test c.b.a.test:443": true, "*.a.test a.test:443": false, "*.a.test ba.test:443": false, "*.a.test b.a.test.org:443": false,
		"* a.test:443": true, "* a.test:22": false, "*:22 a.test:22": true, "registries registries:80": false,
	} {
		entry, address, _ := strings.Cut(pair, " ")
		d, _ := wire.ParseDestination(entry)
		target, _ := wire.ParseDestination(address)
		if got := d.Covers(target); got != want {
			t.Errorf("%s covers %s: got %v", entry, address, got)
		}
	}
}

func FuzzParseDestination(f *testing.F) {
	for entry := range destinations {
		f.Add(entry)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		d, err := wire.ParseDestination(entry)
		if err != nil {
			return
		}
		if again, err := wire.ParseDestination(d.String()); again != d || err != nil {
			t.Errorf("%q parses as %+v, but its canonical form as %+v, %v", entry, d, again, err)
		}
		if strings.Trim(d.String(), "abcdefghijklmnopqrstuvwxyz0123456789*_-.:[]") != "" {
			t.Errorf("%q keeps an odd character: %q", entry, d)
		}
	})
}
