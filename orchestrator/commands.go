package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

func (o *Orchestrator) run(ctx context.Context, c access.Caller, run wire.Run) (wire.View, error) {
	return o.submit(ctx, c, runCommand(run))
}

func (o *Orchestrator) install(ctx context.Context, c access.Caller, install wire.Install) (wire.View, error) {
	return o.submit(ctx, c, o.installCommand(install))
}

func runCommand(run wire.Run) command {
	cmd := command{Submission: run.Submission, name: "run", task: run.Task, content: run.Content}
	if run.Key != "" {
		cmd.asked = fmt.Sprintf("run %q %q %q", run.Task, run.Words, run.Named)
	}
	cmd.plan = func(_ context.Context, v visit) (p plan, err error) {
		task, err := v.policy.FindWithWords(run.Task, run.Words)
		if err != nil {
			return p, err
		}
		p.Requested = &events.Requested{Kind: events.KindTask, Task: task.Name, Runner: task.Runner}
		if run.ByName {
			p.Args, err = policy.BindNamed(task, run.Named)
		} else {
			p.Args, err = policy.BindWords(task, run.Words)
		}
		if err != nil {
			return p, err
		}
		p.Argv, p.terms = slices.Concat(task.Argv, p.Args), v.policy.Terms(task)
		p.terms.Grants.Limits.TimeoutMS = policy.TimeoutMS(p.terms.Grants.Limits.TimeoutMS, task, run)
		if p.terms.Approval != "" {
			p.tasks = v.policy.Definitions(task)
		}
		for _, missing := range v.Missing[policy.FullName(task)] {
			if v.source.Snapshot == "" { // A remote worker asks for what it lacks.
				p.installs = append(p.installs, missingStep(v, missing))
			}
		}
		p.Content, err = policy.CheckContent(run.Content)
		return p, err
	}
	return cmd
}

func (o *Orchestrator) installCommand(install wire.Install) command {
	return command{
		Submission: install.Submission, name: "install", task: install.Tool,
		asked: fmt.Sprintf("install %q %q", install.Tool, install.Version),
		plan: func(ctx context.Context, v visit) (plan, error) {
			resolve := wire.Resolve{Source: v.source, Trusted: v.evaluable(), Tool: install.Tool, Version: install.Version}
			tool, err := o.leases.Resolve(ctx, resolve)
			return plan{step: installStep(v, tool)}, err
		},
	}
}

// missingStep returns the install of a configured tool, given as NAME@VERSION.
func missingStep(v visit, tool string) step {
	at := strings.LastIndexByte(tool, '@')
	return installStep(v, wire.Tool{Name: tool[:max(at, 0)], Version: tool[at+1:], Known: true})
}

func installStep(v visit, tool wire.Tool) step {
	return step{Requested: &events.Requested{Kind: events.KindInstall, Task: tool.Name, Version: tool.Version, Runner: "mise"}, terms: v.policy.InstallTerms(tool)}
}

func (o *Orchestrator) cancel(ctx context.Context, c access.Caller, look wire.Look) (wire.View, error) {
	return o.steer(ctx, c, look, func(s *schedule.State, now time.Time, x core.Progress) error {
		if err := access.Reviewers.Check(c, "cancelling another actor's execution"); err != nil && x.Actor != c.Actor {
			return err
		}
		s.Cancel(now, c.Actor, x.ID)
		return nil
	})
}

func (o *Orchestrator) reject(ctx context.Context, c access.Caller, look wire.Look) (wire.View, error) {
	return o.steer(ctx, c, look, func(s *schedule.State, now time.Time, x core.Progress) error { return s.Reject(now, c.Actor, x.ID) })
}

// steer makes a decision about one execution, and then looks at it.
func (o *Orchestrator) steer(ctx context.Context, c access.Caller, look wire.Look, decision func(*schedule.State, time.Time, core.Progress) error) (wire.View, error) {
	x, err := o.queries.Find(ctx, c, look.ID)
	if err == nil {
		err = o.core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error { return decision(s, now, x) })
	}
	if err != nil {
		return wire.View{}, err
	}
	look.ID = x.ID
	return o.queries.Look(ctx, c, look)
}

// need starts an install for a remote execution. Which worker would lack which tool is not known
// when that is admitted.
func (o *Orchestrator) need(ctx context.Context, c access.Caller, need wire.Need) (none wire.None, err error) {
	session := wire.Session(c.Principal, need.Session)
	x, err := o.core.Await(ctx, need.For, 0, nil)
	if err != nil || x.Status != events.Running || x.Started.Session != session || !events.ValidID(need.ID) {
		return none, cmp.Or(err, error(wire.Errorf(wire.Conflict, "execution %.26q is not running on this worker", need.For)))
	}
	_, err = o.once("id "+need.ID, func() (string, error) {
		if known, err := o.Store.History.Get(ctx, need.ID); err != nil || known.Status != "" {
			return "", err
		}
		inputs, err := o.Store.Private.Inputs(ctx, x.Requested.Inputs)
		if err != nil {
			return "", err
		}
		v, err := o.open(ctx, access.Caller{Actor: x.Actor}, inputs.Source, false)
		if err != nil {
			return "", err
		}
		install := missingStep(v, need.Tool)
		if install.For = x.ID; install.terms.Approval != "" || v.trust == 0 {
			return "", wire.Errorf(wire.Untrusted, "installing %.100s needs a person: run `runclerk install %[1]s`", need.Tool)
		}
		install.terms.Grants.Env = nil // The caller is not here to be asked for them.
		if _, err := o.complete(ctx, v, command{Submission: wire.Submission{Client: x.Requested.Client}}, install); err != nil {
			return "", err
		}
		return "", o.core.Decide(store.Command, func(s *schedule.State, now time.Time) error {
			return s.StartInstall(now, session, need.ID, install.Requested, o.Store.Output.Last())
		})
	})
	return none, err
}
