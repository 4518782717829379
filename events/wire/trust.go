package wire

import "cmp"

// TrustCommand returns the command with which a person trusts the config that the source sees at
// root. Their terminal lacks the variables that chose it.
func (s Source) TrustCommand(root string) string {
	command := "runclerk trust " + Quote(root)
	if justfile := cmp.Or(s.Justfile, s.Env["TASK_MCP_JUSTFILE"]); justfile != "" {
		command = "TASK_MCP_JUSTFILE=" + Quote(justfile) + " " + command
	}
	if env := s.Env["MISE_ENV"]; env != "" {
		command = "MISE_ENV=" + Quote(env) + " " + command
	}
	return command
}
