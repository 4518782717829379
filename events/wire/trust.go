package wire

import (
	"cmp"

	"github.com/runclerk/runclerk/events/display"
)

// TrustCommand returns the command with which a person trusts the config that the source sees at root. The command sets
// the variables that chose this config, since the person's terminal may lack them.
func (s Source) TrustCommand(root string) string {
	command := "runclerk trust " + display.Quote(root)
	if s.Remote() {
		command = "runclerk trust --project " + s.Project + " --snapshot " + s.Snapshot
	}
	if justfile := cmp.Or(s.Justfile, s.Env["TASK_MCP_JUSTFILE"]); justfile != "" {
		command = "TASK_MCP_JUSTFILE=" + display.Quote(justfile) + " " + command
	}
	for _, name := range configVariables {
		if value := s.Env[name]; value != "" {
			command = name + "=" + display.Quote(value) + " " + command
		}
	}
	return command
}

// TrustCommand is [Source.TrustCommand] for the project that a source turned out to mean.
func (p ProjectInfo) TrustCommand(asked Source) string {
	asked.Project, asked.Snapshot = p.Project, p.Snapshot
	return asked.TrustCommand(p.Workdir)
}
