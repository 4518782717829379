// Package doctor checks the sandbox, the store, the runners, a project and its clients, and names the fix for
// each fault. It repairs nothing and prints nothing.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/ops/node"
	"github.com/runclerk/runclerk/ops/setup"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner/builtin"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/workspace"
)

// A Verdict says how one check went.
type Verdict string

// The verdicts.
const (
	OK   Verdict = "ok"
	Skip Verdict = "skip"
	Warn Verdict = "warn"
	Fail Verdict = "FAIL"
)

// A Finding is the result of one check.
type Finding struct {
	Verdict Verdict
	Subject string // one word
	Text    string
}

// Config says what to check.
type Config struct {
	Dir        datadir.Dir
	Executable string
	Client     *client.Client
	Source     wire.Source // It need not be a project.
	// Local is the client of this machine's daemon, where routed commands run even if Client is a team server's.
	Local *client.Client
	// Report is given each finding as soon as it is made.
	Report func(Finding)
}

// Check makes every check that the earlier ones allow, and returns an error if any has failed.
func Check(ctx context.Context, config Config) error {
	settings, err := node.ReadConfig(config.Dir)
	if err != nil {
		return err
	}
	c := checkup{Config: config}
	sandboxWorks := c.checkSandbox(ctx, settings.Sandbox)
	storeWorks := c.checkStore(ctx, settings.Sandbox)
	if sandboxWorks && storeWorks {
		if err := c.checkRunners(ctx); err != nil {
			c.report(Fail, "runners", err.Error())
		}
		c.checkProject(ctx)
		c.checkClients(ctx)
	}
	if c.failed {
		return errors.New("each FAIL above needs fixing")
	}
	return nil
}

type checkup struct {
	Config
	failed bool
}

func (c *checkup) report(verdict Verdict, subject, text string) {
	c.failed = c.failed || verdict == Fail
	c.Report(Finding{verdict, subject, text})
}

func (c *checkup) checkSandbox(ctx context.Context, level events.Level) bool {
	err := setup.CheckSandbox(ctx, level)
	switch {
	case err != nil:
		fix, _ := setup.SandboxFix(ctx, c.Dir, c.Executable)
		c.report(Fail, "sandbox", err.Error()+"\n\n"+fix)
	case level == events.SandboxFull:
		c.report(OK, "sandbox", "full: a trial task ran")
	default:
		c.report(Warn, "sandbox", fmt.Sprintf("%s, as %s says; remove that line for the full level", level, c.Dir.Path(datadir.Config)))
	}
	if err == nil {
		for _, gap := range sandbox.Gaps(level) {
			c.report(Warn, "sandbox", gap)
		}
	}
	return err == nil
}

func (c *checkup) checkStore(ctx context.Context, level events.Level) bool {
	status, err := client.Call(ctx, c.Client, wire.OpStatus, wire.None{})
	if err != nil {
		c.report(Fail, "store", err.Error())
		return false
	}
	for _, problem := range status.Problems {
		c.report(Fail, string(problem.Part), problem.Message)
	}
	if status.Fault != nil {
		return false
	}
	if len(status.Problems) == 0 {
		c.report(OK, "store", narrate.Count(status.Log.Seq, "event")+" in "+cmp.Or(status.Home, "the server's log"))
	}
	if running := status.WeakestSandbox(); running != level {
		c.report(Warn, "daemon", fmt.Sprintf("it still uses the sandbox level %s: run `runclerk stop`", running))
	}
	return true
}

// checkRunners lists a trial project, so that the runners are found and run exactly as for a real one.
func (c *checkup) checkRunners(ctx context.Context) error {
	trial, err := os.MkdirTemp("", "runclerk-doctor")
	if err != nil {
		return err
	}
	defer os.RemoveAll(trial)
	for _, spec := range builtin.Runners() {
		if err := os.WriteFile(filepath.Join(trial, spec.Files.Main), nil, 0o644); err != nil {
			return err
		}
	}
	source := c.Client.Source(trial)
	source.Env = wire.Forwarded(func(name string) (string, bool) {
		value, set := source.Env[name]
		return value, set && !strings.HasPrefix(name, "TASK_MCP_")
	})
	review, err := client.Call(ctx, c.Client, wire.OpReview, source)
	if wire.Is(err, wire.Forbidden) { // The token is an agent's, or is for certain projects.
		c.report(Skip, "runners", "they are the workers', and this token can only try them on its own project")
		return nil
	} else if err != nil {
		return err
	}
	// Neither runner is needed for commands and command tasks. A project that needs one fails its own check.
	for _, r := range review.Runners {
		if r.Problem != nil {
			c.report(Warn, r.Name, r.Problem.Message)
		} else {
			c.report(OK, r.Name, r.Version)
		}
	}
	return files.RemoveAll(workspace.Caches(c.Dir.Path(datadir.Caches)).Dir(review.Project))
}

func (c *checkup) checkProject(ctx context.Context) {
	listing, err := c.Client.List(ctx, c.Source)
	switch {
	case wire.Is(err, wire.NoProject):
	case err != nil:
		c.report(Fail, "project", err.Error())
	case len(listing.Problems) > 0:
		c.report(Fail, "project", strings.Join(listing.Problems, "\n"))
	case listing.Waiting != "":
		c.report(Warn, "project", listing.Waiting)
	case !listing.Trusted:
		c.report(Warn, "project", "not trusted: run `runclerk trust "+display.Quote(listing.Workdir)+"`")
	default:
		c.report(OK, "project", listing.Workdir+" is trusted, with "+narrate.Count(len(listing.Tasks), "open task"))
	}
}
