package setup

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// edited writes a file, runs an edit, and returns what the file then holds.
func edited(t *testing.T, path, before string, edit func() error) (string, error) {
	t.Helper()
	if err := os.WriteFile(path, []byte(before), 0o600); err != nil {
		t.Fatal(err)
	}
	editErr := edit()
	after, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(after), editErr
}

func TestGrantingRegistriesKeepsTheRestOfTheFile(t *testing.T) {
	root := t.TempDir()
	const dotted = "defaults.timeout = \"1m\"\n" // A header may not follow this, so it is left alone.
	for before, want := range map[string]string{
		"":                               "[defaults]\n" + RegistriesGrant,
		"# mine":                         "# mine\n\n[defaults]\n" + RegistriesGrant,
		"[defaults] # mine\n[tasks.a]\n": "[defaults] # mine\n" + RegistriesGrant + "[tasks.a]\n",
		dotted:                           dotted,
	} {
		got, err := edited(t, filepath.Join(root, wire.PolicyFile), before, func() error { return GrantRegistries(root) })
		if got != want || (err != nil) != (before == dotted) {
			t.Errorf("%q became %q: %v", before, got, err)
		}
	}
}

func TestChoosingLandlockReplacesTheLevel(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	got, err := edited(t, dir.Path(datadir.Config), "slots = 2\n sandbox = \"full\"\n", func() error { return ChooseLandlock(dir) })
	if got != "sandbox = \"landlock\"\nslots = 2\n" || err != nil {
		t.Errorf("got %q: %v", got, err)
	}
}
