package admission

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/orchestrator/projects"
)

// Exec admits a shell command.
func (svc *Service) Exec(ctx context.Context, c access.Caller, exec wire.Exec) (wire.View, error) {
	return svc.submit(ctx, c, execCommand(exec))
}

func execCommand(exec wire.Exec) command {
	cmd := command{Submission: exec.Submission, name: "exec", text: exec.Command, shell: exec.Shell, forShell: true, untrusted: execClosed}
	if exec.Key != "" {
		cmd.asked = fmt.Sprintf("exec %q", exec.Cwd) // The text is compared apart, since the log gets a digest of this.
	}
	cmd.plan = func(_ context.Context, v projects.Visit) (p plan, err error) {
		terms, open := v.Policy.ExecTerms()
		if !open {
			return p, execClosed(v)
		}
		if err := checkText(exec.Command); err != nil {
			return p, err
		}
		if err := admitShell(exec.Shell, v.Source, terms); err != nil {
			return p, err
		}
		// A local command that ends with its caller needs no default limit.
		if exec.Attached == nil || v.Source.Remote() || exec.TimeoutMS > 0 {
			terms.Grants.Limits.TimeoutMS = policy.ExecTimeoutMS(terms.Grants.Limits.TimeoutMS, exec.TimeoutMS)
		}
		p.request, p.terms = &events.Requested{Kind: events.KindExec, Task: "exec", Cwd: startFolder(v.Root, exec.Cwd), Attached: exec.Attached}, terms
		return p, nil
	}
	return cmd
}

func execClosed(v projects.Visit) error {
	if v.Baseline != nil {
		return wire.Errorf(wire.ExecClosed, "shell commands are closed in %s, since its %s is missing or no longer has [exec]. Nothing was run. "+
			"Ask the user to put that back, or to commit the file if this is a new worktree", v.Root, wire.PolicyFile)
	}
	return wire.Errorf(wire.ExecClosed, "shell commands are closed in %s, since it has no trusted [exec] in %s. Nothing was run. "+
		"Ask the user to run `runclerk setup` there, in their own terminal", v.Root, wire.PolicyFile)
}

func checkText(text []byte) error {
	switch {
	case len(text) > wire.MaxCommandBytes:
		return wire.Errorf(wire.LimitExceeded, "the command is %d bytes, and the limit is %d: put it in a file, and run that", len(text), wire.MaxCommandBytes)
	case bytes.IndexByte(text, 0) >= 0:
		return wire.Errorf(wire.InvalidRequest, `the command has a NUL byte, which no shell takes: write it with printf '\0'`)
	}
	return nil
}

// admitShell keeps a client's shell from naming a worker's files, and from hiding code from whoever approves.
func admitShell(shell *wire.Shell, source wire.Source, terms policy.Terms) error {
	switch {
	case shell == nil:
		return nil
	case source.Remote():
		return wire.Errorf(wire.InvalidRequest, "a client's own shell runs only on the client's machine: send the command alone")
	case len(shell.Prelude) > wire.MaxPreludeBytes:
		return wire.Errorf(wire.LimitExceeded, "the client puts %d bytes before the command, and the limit is %d: "+
			"have its hooks set fewer variables", len(shell.Prelude), wire.MaxPreludeBytes)
	case terms.Approval != "":
		shell.Startup, shell.Prelude = "", ""
	}
	return nil
}

// startFolder returns a folder as [events.Requested] has it.
func startFolder(root, cwd string) string {
	if !filepath.IsAbs(cwd) {
		cwd = filepath.Join(root, cwd)
	}
	rel, err := filepath.Rel(root, cwd)
	switch {
	case err != nil || !filepath.IsLocal(rel):
		return filepath.Clean(cwd)
	case rel == ".":
		return ""
	}
	return rel
}
