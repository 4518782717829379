package node

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/policy"
)

var keyRow = regexp.MustCompile("(?m)^\\| `(\\w+)` \\| *(`([^`]+)` \\|)?")

// documented checks that a section of docs/config.md has exactly the keys of T, and returns the
// defaults that it gives, as TOML.
func documented[T any](t *testing.T, heading string) (defaults []byte) {
	t.Helper()
	page, err := os.ReadFile("../../docs/config.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n#")
	var keys, fields []string
	for _, row := range keyRow.FindAllStringSubmatch(section, -1) {
		keys = append(keys, row[1])
		if row[3] != "" {
			defaults = append(defaults, row[1]+" = "+row[3]+"\n"...)
		}
	}
	for field := range reflect.TypeFor[T]().Fields() {
		fields = append(fields, field.Tag.Get("toml"))
	}
	slices.Sort(keys)
	slices.Sort(fields)
	if !slices.Equal(keys, fields) {
		t.Errorf("%q in docs/config.md has the keys %v, and the code has %v", heading, keys, fields)
	}
	return defaults
}

func TestDocsHaveEveryKeyWithItsDefault(t *testing.T) {
	documented[policy.File](t, "Top-level keys")
	documented[policy.Command](t, "Command tasks")

	var table policy.Table
	want := table.Terms()
	want.Grants.Limits.TimeoutMS = policy.TimeoutMS(0, &wire.Task{}, wire.Run{})
	if err := policy.DecodeTOML("docs", documented[policy.Table](t, "Keys of a table"), &table); err != nil || !reflect.DeepEqual(table.Terms(), want) {
		t.Errorf("the docs give %+v (%v), and the code %+v", table.Terms(), err, want)
	}

	daemon, err := ReadConfig(datadir.Dir(t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	got := Config{Slots: daemon.Slots}
	if err := policy.DecodeTOML("docs", documented[Config](t, "config.toml"), &got); err != nil || got != daemon {
		t.Errorf("the docs give %+v (%v), and the code %+v", got, err, daemon)
	}
}
