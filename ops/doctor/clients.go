package doctor

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/setup/clients"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/workers/files"
)

// checkClients says for each client on this machine whether its shell is really routed in this project.
func (c *checkup) checkClients(ctx context.Context) {
	project, found := c.connectedProject()
	if !found {
		return
	}
	closed := sync.OnceValue(func() string { return c.whyExecIsClosed(ctx, project.Root) })
	for _, each := range project.Found() {
		name := string(each.Name)
		if !project.IsConnected(each) {
			c.report(Warn, name, "not connected here: run `runclerk setup "+name+"`")
			continue
		}
		faults := project.Check(ctx, each)
		if each.IsRouted() && closed() != "" {
			faults = append(faults, closed())
		}
		switch {
		case len(faults) > 0:
			c.report(Fail, name, strings.Join(faults, "\n"))
		case each.IsRouted():
			c.report(OK, name, "its shell is routed, and it has the MCP server")
		default:
			c.report(OK, name, "it has the MCP server; its own terminal is not routed")
		}
	}
}

// connectedProject returns the nearest project that has a client connected, or else the nearest with a runclerk.toml.
// It asks no daemon, so a machine that uses only a team server does not get one.
func (c *checkup) connectedProject() (nearest clients.Project, found bool) {
	for dir := files.Real(c.Source.Dir); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		project := clients.Open(dir, string(c.Dir), c.Executable, os.Getenv)
		if slices.ContainsFunc(clients.All(), project.IsConnected) {
			return project, true
		}
		if _, err := os.Stat(filepath.Join(dir, wire.PolicyFile)); err == nil && !found {
			nearest, found = project, true
		}
	}
	return nearest, found
}

// whyExecIsClosed returns "" if shell commands can run on this machine.
func (c *checkup) whyExecIsClosed(ctx context.Context, root string) string {
	source := c.Local.Source(root)
	source.Chosen, source.ForShell = true, true
	project, err := client.Call(ctx, c.Local, wire.OpProject, source)
	switch {
	case err != nil:
		return err.Error()
	case !project.ExecOpen:
		return "no [exec] is trusted here, so each of its commands is refused: run `runclerk setup`"
	}
	return ""
}
