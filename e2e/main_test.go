// Package e2e tests the built binary as its users meet it: through the CLI and through a real MCP
// client, with real just and mise, in the real sandbox.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
)

// binDir holds runclerk, just and mise, where an ordinary user can run them too.
var binDir string

func TestMain(m *testing.M) {
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	if binDir, err = os.MkdirTemp("", "runclerk-bin"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(binDir)
	tools := filepath.Join(fixture.Checkout(), ".tools", "bin")
	if out, err := exec.Command("cp", filepath.Join(tools, "just"), filepath.Join(tools, "mise"), binDir).CombinedOutput(); err != nil {
		return 0, fmt.Errorf("just and mise are missing, so run `make tools`: %s", out)
	}
	if err := os.Chmod(binDir, 0o755); err != nil {
		return 0, err
	}
	if binary := filepath.Join(binDir, "runclerk"); underRace() {
		err = buildRacedPair(binary)
	} else {
		err = fixture.Build(binary)
	}
	if err != nil {
		return 0, err
	}
	// Most tests spend their time waiting. A -parallel on the command line is read later, and wins.
	if err := flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0)))); err != nil {
		return 0, err
	}
	code = m.Run()
	return code, takeRaces("") // those that no world has taken, as of the scripts
}
