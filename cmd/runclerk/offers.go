package main

import (
	"context"
	"fmt"
	"os"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/node"
	"github.com/runclerk/runclerk/ops/setup"
)

// offerRegistries offers the network grant without which a project's first build would fail.
func (a *app) offerRegistries(root string, interactive bool) (added bool, err error) {
	manifest, found := setup.FindManifest(root)
	if !found {
		return false, nil
	}
	if !interactive {
		say("tasks have no network; to let them download the dependencies in %s, put this in %s:\n[defaults]\n%s", manifest, wire.PolicyFile, setup.RegistriesGrant)
		return false, nil
	}
	question := fmt.Sprintf("This project has %s, and tasks have no network. Let them reach your package registries, by a line in %s?", manifest, wire.PolicyFile)
	yes, err := terminal.Confirm(a.stdin, os.Stderr, question)
	if err != nil || !yes {
		return false, nil //nolint:nilerr // No answer is a no, and the next question says so.
	}
	return true, setup.GrantRegistries(root)
}

// offerLandlock gives the ways out where the full sandbox cannot start. It returns nil only if the
// person has chosen the weaker level, which is then in force.
func (a *app) offerLandlock(ctx context.Context, cause error, interactive bool) error {
	dir, err := a.dataDir()
	if err != nil {
		return err
	}
	fix, landlockWorks := setup.SandboxFix(ctx, dir, a.executable)
	if !interactive || !landlockWorks {
		return fmt.Errorf("%w\n\n%s", cause, fix)
	}
	say("%v\n\n%s\n", cause, fix)
	if err := a.confirm(false, "Use the weaker landlock level for every project on this machine?", "nothing was trusted"); err != nil {
		return err
	}
	if err := setup.ChooseLandlock(dir); err != nil {
		return err
	}
	a.client.Close()
	return node.Stop(ctx, dir, wire.Stop{})
}
