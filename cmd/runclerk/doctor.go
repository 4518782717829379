package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A checkup prints findings, and remembers whether any is a failure.
type checkup struct{ failed bool }

func (c *checkup) report(verdict, what, text string) {
	c.failed = c.failed || verdict == "FAIL"
	fmt.Printf("%-5s %-8s %s\n", verdict, what, strings.ReplaceAll(terminal.Text(text), "\n", "\n      "))
}

func (a *app) doctor() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the sandbox, the store, the runners and this project, and print each fix",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			dir, err := a.dataDir()
			if err != nil {
				return err
			}
			config, err := readConfig(dir)
			if err != nil {
				return err
			}
			var c checkup
			sandboxed := a.checkSandbox(ctx, &c, dir, config.Sandbox)
			if a.checkStore(ctx, &c, config.Sandbox) && sandboxed {
				if err := a.checkRunners(ctx, &c, dir); err != nil {
					c.report("FAIL", "runners", err.Error())
				}
				a.checkProject(ctx, &c)
			}
			if c.failed {
				return errors.New("each FAIL above needs fixing")
			}
			return nil
		},
	}
}

func (a *app) checkSandbox(ctx context.Context, c *checkup, dir datadir.Dir, level events.Level) bool {
	pool := sandbox.NewPool(0)
	defer pool.Close()
	err := pool.Check(ctx, level)
	switch {
	case err != nil:
		fix, _ := a.sandboxFix(ctx, dir)
		c.report("FAIL", "sandbox", err.Error()+"\n\n"+fix)
	case level == events.SandboxFull:
		c.report("ok", "sandbox", "full: a trial task ran")
	default:
		c.report("warn", "sandbox", fmt.Sprintf("%s, as %s says; remove that line for the full level", level, dir.Path(datadir.Config)))
	}
	if err == nil {
		for _, gap := range sandbox.Gaps(level) {
			c.report("warn", "sandbox", gap)
		}
	}
	return err == nil
}

func (a *app) checkStore(ctx context.Context, c *checkup, level events.Level) bool {
	status, err := client.Call(ctx, a.client, wire.OpStatus, wire.None{})
	if err != nil {
		c.report("FAIL", "store", err.Error())
		return false
	}
	for _, problem := range status.Problems {
		c.report("FAIL", string(problem.Part), problem.Message)
	}
	if status.Fault != nil {
		return false
	}
	if len(status.Problems) == 0 {
		c.report("ok", "store", narrate.Count(status.Log.Seq, "event")+" in "+cmp.Or(status.Home, "the server's log"))
	}
	if running := status.WeakestSandbox(); running != level {
		c.report("warn", "daemon", fmt.Sprintf("it still uses the sandbox level %s: run `runclerk stop`", running))
	}
	return true
}

// checkRunners lists a trial project, so that the runners are found and run exactly as for a real one.
func (a *app) checkRunners(ctx context.Context, c *checkup, dir datadir.Dir) error {
	trial, err := os.MkdirTemp("", "runclerk-doctor")
	if err != nil {
		return err
	}
	defer os.RemoveAll(trial)
	for _, name := range []string{"justfile", "mise.toml"} {
		if err := os.WriteFile(filepath.Join(trial, name), nil, 0o644); err != nil {
			return err
		}
	}
	source := a.client.Source(trial)
	source.Env = wire.Travelling(func(name string) (string, bool) {
		value, set := source.Env[name]
		return value, set && !strings.HasPrefix(name, "TASK_MCP_")
	})
	review, err := client.Call(ctx, a.client, wire.OpReview, source)
	if wire.Is(err, wire.Forbidden) { // The token is an agent's, or is for certain projects.
		c.report("skip", "runners", "they are the workers', and this token can only try them on its own project")
		return nil
	} else if err != nil {
		return err
	}
	working := 0
	for _, r := range review.Runners {
		if r.Problem != nil {
			c.report("warn", r.Name, r.Problem.Message)
		} else {
			working++
			c.report("ok", r.Name, r.Version)
		}
	}
	if working == 0 {
		c.report("FAIL", "runners", "neither just nor mise works: install one")
	}
	return workspace.Remove(workspace.Caches(dir.Path(datadir.Caches)).Dir(review.Project))
}

func (a *app) checkProject(ctx context.Context, c *checkup) {
	listing, err := a.client.List(ctx, a.source())
	switch {
	case wire.Is(err, wire.NoProject):
	case err != nil:
		c.report("FAIL", "project", err.Error())
	case len(listing.Problems) > 0:
		c.report("FAIL", "project", strings.Join(listing.Problems, "\n"))
	case !listing.Trusted:
		c.report("warn", "project", "not trusted: run `runclerk trust "+display.Quote(listing.Workdir)+"`")
	default:
		c.report("ok", "project", listing.Workdir+" is trusted, with "+narrate.Count(len(listing.Tasks), "open task"))
	}
}
