package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/textfile"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/workers/sandbox"
)

var (
	manifests      = []string{"go.mod", "package.json", "Cargo.toml", "pyproject.toml", "requirements.txt"}
	defaultsHeader = regexp.MustCompile(`(?m)^[ \t]*\[[ \t]*defaults[ \t]*\].*\n?`)
	sandboxKey     = regexp.MustCompile(`(?m)^[ \t]*sandbox[ \t]*=.*\n?`)
)

// offerRegistries offers the network grant without which a project's first build would fail.
func (a *app) offerRegistries(root string, interactive bool) (added bool, err error) {
	const line = `network = ["registries"]` + "\n"
	i := slices.IndexFunc(manifests, func(name string) bool {
		_, err := os.Stat(filepath.Join(root, name))
		return err == nil
	})
	if i < 0 {
		return false, nil
	}
	if !interactive {
		say("tasks have no network; to let them download the dependencies in %s, put this in %s:\n[defaults]\n%s", manifests[i], wire.PolicyFile, line)
		return false, nil
	}
	question := fmt.Sprintf("This project has %s, and tasks have no network. Let them reach your package registries, by a line in %s?", manifests[i], wire.PolicyFile)
	if yes, err := terminal.Confirm(a.stdin, os.Stderr, question); err != nil || !yes {
		return false, nil //nolint:nilerr // No answer is a no, and the next question says so.
	}
	return true, editText(filepath.Join(root, wire.PolicyFile), 0o644, func(text string) (string, error) {
		text = withDefault(text, line)
		if _, err := policy.ParseFile([]byte(text)); err != nil {
			return "", fmt.Errorf("%s sets its defaults without a [defaults] header, so add this to them yourself: %s", wire.PolicyFile, line)
		}
		return text, nil
	})
}

func withDefault(text, line string) string {
	if at := defaultsHeader.FindStringIndex(text); at != nil {
		return display.EndLine(text[:at[1]]) + line + text[at[1]:]
	}
	if text != "" {
		text = display.EndLine(text) + "\n"
	}
	return text + "[defaults]\n" + line
}

func editText(path string, mode os.FileMode, edit func(string) (string, error)) error {
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if content, err = textfile.Decode(content); err != nil {
		return err
	}
	text, err := edit(string(content))
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), mode)
}

// offerLandlock gives the ways out where the full sandbox cannot start. It returns nil only if the
// person has chosen the weaker level, which is then in force.
func (a *app) offerLandlock(ctx context.Context, cause error, interactive bool) error {
	dir, err := a.dataDir()
	if err != nil {
		return err
	}
	fix, landlockWorks := a.sandboxFix(ctx, dir)
	if !interactive || !landlockWorks {
		return fmt.Errorf("%w\n\n%s", cause, fix)
	}
	say("%v\n\n%s\n", cause, fix)
	if err := a.confirm(false, "Use the weaker landlock level for every project on this machine?", "nothing was trusted"); err != nil {
		return err
	}
	err = editText(dir.Path(datadir.Config), 0o600, func(text string) (string, error) {
		return `sandbox = "landlock"` + "\n" + sandboxKey.ReplaceAllString(text, ""), nil
	})
	if err != nil {
		return err
	}
	a.client.Close()
	return a.stopDaemon(ctx, wire.Stop{})
}

// sandboxFix says how to get a sandbox on a machine where the configured level cannot start.
func (a *app) sandboxFix(ctx context.Context, dir datadir.Dir) (fix string, landlockWorks bool) {
	setLevel := func(level events.Level) string {
		return fmt.Sprintf("put sandbox = %q in %s and run `runclerk stop`", level, dir.Path(datadir.Config))
	}
	if runtime.GOOS != "linux" {
		return "To run tasks on this machine with no sandbox at all, " + setLevel(events.SandboxOff) + ".", false
	}
	fix = "To get the full sandbox where AppArmor blocks user namespaces (Ubuntu 24.04 and later), save this as\n" +
		"/etc/apparmor.d/runclerk, then run `sudo apparmor_parser -r /etc/apparmor.d/runclerk` and `runclerk stop`:\n\n" +
		sandbox.AppArmorProfile(a.executable)
	pool := sandbox.NewPool(0)
	defer pool.Close()
	if landlockWorks = pool.Check(ctx, events.SandboxLandlock) == nil; landlockWorks {
		fix += "\nThe weaker landlock level works here as it is. It keeps tasks from your home, other folders and the\n" +
			"network, but cannot protect .git or the justfile. To choose it, " + setLevel(events.SandboxLandlock) + "."
	}
	return fix, landlockWorks
}
