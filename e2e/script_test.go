package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestScripts runs the CLI flows. Each starts in $WORK/project, with a home and a data directory beside it.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "script"),
		Setup: func(env *testscript.Env) error {
			home := filepath.Join(env.WorkDir, "home")
			env.Cd = filepath.Join(env.WorkDir, "project")
			env.Setenv("PATH", binDir+":/usr/local/bin:/usr/bin:/bin")
			env.Setenv("HOME", home)
			env.Setenv("RUNCLERK_HOME", filepath.Join(env.WorkDir, "data"))
			stop := exec.Command(filepath.Join(binDir, "runclerk"), "stop")
			stop.Env = env.Vars
			env.Defer(func() { _ = stop.Run() }) // A daemon that misses this exits once its socket is deleted.
			if err := os.MkdirAll(home, 0o755); err != nil {
				return err
			}
			return os.MkdirAll(env.Cd, 0o755)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// keep NAME puts the last command's stdout in a variable.
			"keep": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
			},
		},
	})
}
