package attach_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/ops/attach"
)

func TestCommandForRunsTheProgramOfThatName(t *testing.T) {
	own, err := exec.Command("bash", "-c", "compgen -b -k").Output()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for _, name := range append(strings.Fields(string(own)), "a=b", "-x=y", "-x", "%1", "a b", "~", "*", "\xff", "plain") {
		if name == "." {
			continue // No file can have that name.
		}
		if err := os.Symlink("/usr/bin/printf", filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
		text := attach.CommandFor([]string{name, "%s|", "", "it's", "$x\n\xfe", "{a,b}"})
		cmd := exec.Command("bash", "-c", "--", text)
		cmd.Env = []string{"PATH=" + dir}
		if got, err := cmd.CombinedOutput(); string(got) != "|it's|$x\n\xfe|{a,b}|" {
			t.Errorf("%s printed %q: %v", text, got, err)
		}
	}
}
