package orchestrator

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

func (o *Orchestrator) run(ctx context.Context, c caller, run wire.Run) (wire.View, error) {
	return o.submit(ctx, c, runCommand(run))
}

func (o *Orchestrator) install(ctx context.Context, c caller, install wire.Install) (wire.View, error) {
	return o.submit(ctx, c, installCommand(install))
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

func installCommand(install wire.Install) command {
	return command{
		Submission: install.Submission, name: "install", task: install.Tool,
		asked: fmt.Sprintf("install %q %q", install.Tool, install.Version),
		plan: func(ctx context.Context, v visit) (plan, error) {
			resolve := wire.Resolve{Source: v.source, Trusted: v.evaluable(), Tool: install.Tool, Version: install.Version}
			tool, err := askWorker(ctx, wire.OpResolve, v.worker, resolve)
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

func (o *Orchestrator) cancel(ctx context.Context, c caller, look wire.Look) (wire.View, error) {
	return o.steer(ctx, c, look, func(s *schedule.State, now time.Time, x progress) error {
		if err := reviewers.check(c, "cancelling another actor's execution"); err != nil && x.Actor != c.actor {
			return err
		}
		s.Cancel(now, c.actor, x.ID)
		return nil
	})
}

func (o *Orchestrator) reject(ctx context.Context, c caller, look wire.Look) (wire.View, error) {
	return o.steer(ctx, c, look, func(s *schedule.State, now time.Time, x progress) error { return s.Reject(now, c.actor, x.ID) })
}

// steer makes a decision about one execution, and then looks at it.
func (o *Orchestrator) steer(ctx context.Context, c caller, look wire.Look, decision func(*schedule.State, time.Time, progress) error) (wire.View, error) {
	x, err := o.find(ctx, c, look.ID)
	if err == nil {
		err = o.decide(store.Outcome, func(s *schedule.State, now time.Time) error { return decision(s, now, x) })
	}
	if err != nil {
		return wire.View{}, err
	}
	look.ID = x.ID
	return o.look(ctx, c, look)
}
