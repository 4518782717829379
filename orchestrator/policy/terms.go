package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// The limits where runclerk.toml sets none: above what ordinary builds use, below what hurts a machine.
const (
	defaultMemory    = 8 << 30
	defaultProcesses = 4096
	defaultTemp      = 4 << 30
	defaultOutput    = 2 << 30

	defaultTimeout      = time.Hour
	defaultNamedTimeout = time.Minute
)

// Terms are the conditions under which something runs.
type Terms struct {
	Grants      events.Grants
	Approval    string // why it waits for a person; empty if it does not
	Concurrency []string
	Pool        string

	// These are set only while edits wait for a review.
	Unreviewed  bool   // the task's definition was edited
	Waiting     string // what an edit to runclerk.toml would add to these terms, in words
	NeedsReview string // why it may not run at all until then
}

// over returns t with the keys that it leaves unset taken from base. A list replaces the list
// below it, so that a task can be given less than the defaults.
func (t Table) over(base Table) Table {
	return Table{
		cmp.Or(t.Network, base.Network), cmp.Or(t.Read, base.Read), cmp.Or(t.Write, base.Write),
		cmp.Or(t.Sockets, base.Sockets), cmp.Or(t.Env, base.Env), cmp.Or(t.Secrets, base.Secrets),
		cmp.Or(t.Listen, base.Listen), cmp.Or(t.Git, base.Git), cmp.Or(t.Sandbox, base.Sandbox),
		cmp.Or(t.Timeout, base.Timeout), cmp.Or(t.Memory, base.Memory), cmp.Or(t.Temp, base.Temp),
		cmp.Or(t.Output, base.Output), cmp.Or(t.Processes, base.Processes), cmp.Or(t.Approval, base.Approval),
		cmp.Or(t.Concurrency, base.Concurrency), cmp.Or(t.Pool, base.Pool),
	}
}

func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// Terms returns what the table alone says.
func (t Table) Terms() Terms {
	terms := Terms{Pool: value(t.Pool), Grants: events.Grants{
		Network: texts(t.Network), Read: texts(t.Read), Write: texts(t.Write), Sockets: texts(t.Sockets),
		Env: texts(t.Env), Secrets: texts(t.Secrets), Listen: value(t.Listen),
		GitWrite: value(t.Git).write, Unconfined: value(t.Sandbox).off,
		Limits: events.Limits{
			TimeoutMS:   value(t.Timeout).Milliseconds(),
			MemoryBytes: cmp.Or(value(t.Memory).Bytes, defaultMemory),
			Processes:   cmp.Or(int64(value(t.Processes)), defaultProcesses),
			TempBytes:   cmp.Or(value(t.Temp).Bytes, defaultTemp),
			OutputBytes: cmp.Or(value(t.Output).Bytes, defaultOutput),
		},
	}}
	if key := value(t.Concurrency); key != "" {
		terms.Concurrency = []string{key}
	}
	if secrets := terms.Grants.Secrets; len(secrets) > 0 {
		terms.Approval = "is given the secrets " + strings.Join(secrets, ", ")
	} else if value(t.Approval) {
		terms.Approval = "has approval = true in " + wire.PolicyFile
	}
	return terms
}

// table returns the task's own table over the defaults. Its most exact name wins.
// A table that defines a command task is that task's alone.
func (p *Policy) table(t *wire.Task) Table {
	table := p.File.Defaults
	for _, name := range slices.Backward(namesOf(t)) {
		if own := p.File.Tasks[name]; own.Run == nil || t.Runner == wire.CommandRunner && commandName(name) == t.Name {
			table = own.over(table)
		}
	}
	return table
}

// Terms returns a task's terms.
func (p *Policy) Terms(t *wire.Task) Terms {
	if p.restraint != nil {
		return p.restrainedTerms(t)
	}
	return p.ownTerms(t)
}

// ownTerms returns what the file says of a task. The grants are its own alone, while the need for approval and the
// concurrency keys come from its dependencies too.
func (p *Policy) ownTerms(t *wire.Task) Terms {
	terms := p.table(t).Terms()
	if terms.Approval != "" {
		terms.Approval = t.Name + " " + terms.Approval
	} else if t.Confirm {
		terms.Approval = t.Name + " asks for confirmation, itself or through a dependency"
	}
	for _, dep := range p.dependencies(t) {
		inherited := p.table(dep).Terms()
		if terms.Approval == "" && inherited.Approval != "" {
			terms.Approval = t.Name + " depends on a task that needs approval"
		}
		terms.Concurrency = append(terms.Concurrency, inherited.Concurrency...)
	}
	terms.Concurrency = sortedSet(terms.Concurrency)
	return terms
}

// ExecTerms returns the terms of a shell command, and false if the project allows none.
func (p *Policy) ExecTerms() (Terms, bool) {
	if p.File.Exec == nil {
		return Terms{}, false
	}
	terms := p.File.Exec.over(p.File.Defaults).Terms()
	if terms.Approval != "" {
		terms.Approval = "[exec] " + terms.Approval
	}
	if p.restraint != nil {
		trusted, _ := p.restraint.trusted.ExecTerms() // A baseline has [exec].
		terms = p.restraint.allowedByBoth(terms, trusted)
	}
	return terms, true
}

// ExecTimeoutMS returns the time limit of a shell command, given the policy's and the caller's, or zero.
func ExecTimeoutMS(policy, asked int64) int64 {
	if asked > 0 && policy > 0 {
		return min(asked, policy)
	}
	return cmp.Or(asked, policy, defaultTimeout.Milliseconds())
}

// InstallTerms returns the terms of an install: any public host, and no time limit unless
// [install] sets one. A tool that neither the project nor mise's registry names needs approval.
func (p *Policy) InstallTerms(tool wire.Tool) Terms {
	terms := p.File.Install.Terms()
	terms.Grants.Network = append([]string{"*", "registries"}, terms.Grants.Network...)
	if terms.Approval != "" {
		terms.Approval = "[install] " + terms.Approval
	} else if !tool.Known {
		terms.Approval = tool.Name + " is neither configured for this project nor in mise's registry"
	}
	if p.restraint != nil {
		terms = p.restraint.allowedByBoth(terms, p.restraint.trusted.InstallTerms(tool))
	}
	return terms
}

// TimeoutMS returns the time limit of a run, given the one that the policy sets, or zero.
func TimeoutMS(policy int64, t *wire.Task, run wire.Run) int64 {
	switch {
	case run.TimeoutMS > 0 && policy > 0:
		return min(run.TimeoutMS, policy)
	case run.ByName:
		return cmp.Or(run.TimeoutMS, policy, defaultNamedTimeout.Milliseconds())
	}
	return cmp.Or(run.TimeoutMS, policy, t.TimeoutMS, defaultTimeout.Milliseconds())
}

// Warnings returns what a person should know before they trust a task on these terms.
func Warnings(t *wire.Task, g events.Grants) (warnings []string) {
	for _, w := range []struct {
		applies bool
		text    string
	}{
		{t.RunsArguments, "executes an argument or its content, or hands it to another runner, so an agent may run any command in its sandbox"},
		{g.Unconfined, "runs with no sandbox, so it can do all that you can"},
		{len(g.Sockets) > 0, "connects to a socket of the host, which can be a way out of the sandbox"},
		{g.GitWrite, "can write .git, including hooks and settings that run outside the sandbox"},
		{slices.Contains(g.Network, "*"), "can send what it reads to any public host"},
	} {
		if w.applies {
			warnings = append(warnings, w.text)
		}
	}
	return warnings
}
