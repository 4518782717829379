package admission

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/orchestrator/projects"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// Run admits a task, after the installs that it needs.
func (svc *Service) Run(ctx context.Context, c access.Caller, run wire.Run) (wire.View, error) {
	return svc.submit(ctx, c, svc.runCommand(run))
}

// Install admits the install of a tool.
func (svc *Service) Install(ctx context.Context, c access.Caller, install wire.Install) (wire.View, error) {
	return svc.submit(ctx, c, svc.installCommand(install))
}

func (svc *Service) runCommand(run wire.Run) command {
	cmd := command{Submission: run.Submission, name: "run", task: run.Task, content: run.Content}
	if run.Key != "" {
		cmd.asked = fmt.Sprintf("run %q %q %q", run.Task, run.Words, run.Named)
	}
	cmd.plan = func(_ context.Context, v projects.Visit) (p plan, err error) {
		task, err := v.Policy.FindWithWords(run.Task, run.Words)
		if err != nil {
			return p, err
		}
		p.request = &events.Requested{Kind: events.KindTask, Task: task.Name, Runner: task.Runner, Cwd: task.Dir}
		if run.ByName {
			p.request.Args, err = policy.BindNamed(task, run.Named)
		} else {
			p.request.Args, err = policy.BindWords(task, run.Words)
		}
		if err != nil {
			return p, err
		}
		p.request.Argv, p.terms = slices.Concat(task.Argv, p.request.Args), v.Policy.Terms(task)
		if p.terms.NeedsReview != "" {
			return p, svc.Projects.NeedsReview(v, task.Name, p.terms.NeedsReview)
		}
		// A command task needs nothing of the runners' files, so it is shown none that nobody has read.
		p.asShell = task.Runner == wire.CommandRunner && v.Baseline != nil && v.Baseline.RunnersEdited
		p.terms.Grants.Limits.TimeoutMS = policy.TimeoutMS(p.terms.Grants.Limits.TimeoutMS, task, run)
		if p.terms.Approval != "" {
			p.tasks = v.Policy.Definitions(task)
		}
		if !v.Source.Remote() { // A remote worker asks for what it lacks.
			for _, missing := range v.Missing[policy.FullName(task)] {
				if !v.Policy.MayInstall() {
					return p, svc.Projects.NeedsReview(v, task.Name, "it needs an install of "+display.Clip(missing, 100))
				}
				p.installs = append(p.installs, missingPlan(v, missing))
			}
		}
		p.request.Content, err = policy.CheckContent(run.Content)
		return p, err
	}
	return cmd
}

func (svc *Service) installCommand(install wire.Install) command {
	return command{
		Submission: install.Submission, name: "install", task: install.Tool,
		asked: fmt.Sprintf("install %q %q", install.Tool, install.Version),
		plan: func(ctx context.Context, v projects.Visit) (plan, error) {
			if !v.Policy.MayInstall() {
				return plan{}, svc.Projects.NeedsReview(v, "an install", "installs obey mise's config")
			}
			resolve := wire.Resolve{Source: v.Source, Trusted: v.Evaluable(), Tool: install.Tool, Version: install.Version}
			tool, err := svc.Workers.Resolve(ctx, resolve)
			return installPlan(v, tool), err
		},
	}
}

// missingPlan returns the install of a configured tool, given as NAME@VERSION.
func missingPlan(v projects.Visit, tool string) plan {
	at := strings.LastIndexByte(tool, '@')
	return installPlan(v, wire.Tool{Name: tool[:max(at, 0)], Version: tool[at+1:], Known: true})
}

func installPlan(v projects.Visit, tool wire.Tool) plan {
	return plan{request: &events.Requested{Kind: events.KindInstall, Task: tool.Name, Version: tool.Version, Runner: "mise"}, terms: v.Policy.InstallTerms(tool)}
}

// Cancel ends an execution that has not started, or has a running one stopped. Only a reviewer may cancel another actor's.
func (svc *Service) Cancel(ctx context.Context, c access.Caller, look wire.Look) (wire.View, error) {
	x, err := svc.Queries.Find(ctx, c, look.ID)
	if err != nil {
		return wire.View{}, err
	}
	err = svc.Core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error {
		if err := access.Reviewers.Check(c, "cancelling another actor's execution"); err != nil && x.Actor != c.Actor {
			return err
		}
		s.Cancel(now, c.Actor, x.ID)
		return nil
	})
	if err != nil {
		return wire.View{}, err
	}
	look.ID = x.ID
	return svc.Queries.Look(ctx, c, look)
}
