package secret

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
)

func TestSecretsBelongToOneProject(t *testing.T) {
	s := Store(t.TempDir())
	for _, value := range []string{"replaced", "two\nlines"} {
		if err := s.Set("/a", "TOKEN", value); err != nil {
			t.Fatal(err)
		}
	}
	if values, err := s.Values("/a", []string{"TOKEN"}); err != nil || values["TOKEN"] != "two\nlines" {
		t.Errorf("got %v, %v", values, err)
	}
	if names, err := s.Names("/a"); err != nil || !slices.Equal(names, []string{"TOKEN"}) {
		t.Errorf("got %v, %v", names, err)
	}
	for _, path := range []string{s.dir("/a"), s.dir("/a") + "/TOKEN"} {
		if info, err := os.Stat(path); err != nil || info.Mode()&0o077 != 0 {
			t.Errorf("others may read %s (%v)", path, err)
		}
	}
	if _, err := s.Values("/b", []string{"TOKEN"}); !wire.Is(err, wire.MissingSecret) {
		t.Errorf("another project got %v", err)
	}
	if first, second := s.Remove("/a", "TOKEN"), s.Remove("/a", "TOKEN"); first != nil || !wire.Is(second, wire.NotFound) {
		t.Errorf("removing gave %v, and then %v", first, second)
	}
}

func TestBadSecretsAreRefusedAndNotEchoed(t *testing.T) {
	s := Store(t.TempDir())
	for name, value := range map[string]string{
		"../xyz": "value", "A=xyz": "value", "": "value", "SHORT": "xyz", "NUL": "xyz\x00", "LONG": strings.Repeat("xyz", MaxBytes),
	} {
		if err := s.Set("/a", name, value); !wire.Is(err, wire.InvalidRequest) || strings.Contains(err.Error(), "xyz") {
			t.Errorf("%q: got %.200v", name, err)
		}
	}
	if names, err := s.Names("/a"); len(names) > 0 || err != nil {
		t.Errorf("got %v, %v", names, err)
	}
}
