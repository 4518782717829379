package policy

import (
	"cmp"
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/reach"
	"github.com/runclerk/runclerk/events/wire"
)

// A restraint holds a policy whose files nobody has reviewed to the one that was trusted.
type restraint struct {
	Baseline
	trusted *Policy // the trusted runclerk.toml over today's tasks
	broken  error   // why today's runclerk.toml cannot be read, if it cannot
}

// NewUnreviewed returns the policy in force while edits wait for a review: what both today's
// runclerk.toml and the trusted one allow. If today's is broken, the trusted one holds, but grants nothing.
func NewUnreviewed(catalog *wire.Catalog, today *File, broken error, base Baseline, mode Mode) *Policy {
	if broken != nil {
		today = base.File
	}
	tasks := slices.Concat(catalog.Tasks, today.commandTasks())
	return newPolicy(catalog, tasks, today, mode, &restraint{base, newPolicy(catalog, tasks, base.File, mode, nil), broken})
}

// Include returns the ignored files that count as part of the working tree. An edit changes none of them,
// since more would show a task with secrets more, and fewer would let an approval cover less.
func (p *Policy) Include() []string {
	if p.restraint != nil {
		return p.restraint.File.Include
	}
	return p.File.Include
}

// Secrets returns the name of every secret that today's file or the trusted one mentions.
func (p *Policy) Secrets() []string {
	if p.restraint != nil {
		return sortedSet(slices.Concat(p.File.Secrets(), p.restraint.File.Secrets()))
	}
	return p.File.Secrets()
}

// MayEvaluate reports whether the runners may run the project's code to list its tasks. They do that with
// no grants, so it is no more than a command may do, unless the config reaches outside or commands must wait.
func (p *Policy) MayEvaluate() bool {
	if p.restraint == nil || !p.restraint.RunnersEdited {
		return true
	}
	exec, open := p.ExecTerms()
	return open && exec.Approval == "" && len(p.restraint.Outside) == 0
}

// MayInstall reports whether tools may be installed. An install reaches any host and writes the user's
// tools, as mise's config tells it to, so that config must be the trusted one.
func (p *Policy) MayInstall() bool {
	usesMise := slices.ContainsFunc(p.catalog.Runners, func(r wire.Runner) bool { return r.Name == "mise" })
	return p.restraint == nil || !p.restraint.RunnersEdited || !usesMise && len(p.restraint.Outside) == 0
}

// allowedByBoth returns the terms that today's file and the trusted one both allow.
func (b *restraint) allowedByBoth(today, trusted Terms) Terms {
	if !b.PolicyEdited {
		return today
	}
	return b.explain(today, stricter(today, trusted))
}

// stricter returns what asked and limit both allow. The pool is limit's, since its workers may reach other things.
func stricter(asked, limit Terms) Terms {
	return Terms{
		Grants: reach.Common(asked.Grants, limit.Grants), Approval: cmp.Or(asked.Approval, limit.Approval),
		Concurrency: sortedSet(slices.Concat(asked.Concurrency, limit.Concurrency)), Pool: limit.Pool,
	}
}

// explain says in the given terms what the edit to runclerk.toml would add to them.
func (b *restraint) explain(asked, given Terms) Terms {
	if b.broken != nil {
		given.Grants = events.Grants{Limits: given.Grants.Limits}
		given.Waiting = "this gets no grants until a person mends " + display.Clip(b.broken.Error(), 400)
		return given
	}
	withheld := slices.Concat(reach.Beyond(asked.Grants, given.Grants), higherLimits(asked.Grants.Limits, given.Grants.Limits))
	if asked.Approval == "" && given.Approval != "" {
		withheld = append(withheld, "a start with no approval")
	}
	if asked.Pool != given.Pool {
		withheld = append(withheld, "another pool")
	}
	given.Waiting = ""
	if b.PolicyEdited && len(withheld) > 0 {
		given.Waiting = "an edit to " + wire.PolicyFile + " waits for a review, so this does not get " + wire.SomeNames(withheld)
	}
	return given
}

func higherLimits(asked, given events.Limits) (higher []string) {
	for _, limit := range []struct {
		key          string
		asked, given int64
	}{
		{"timeout", asked.TimeoutMS, given.TimeoutMS}, {"memory", asked.MemoryBytes, given.MemoryBytes}, {"temp", asked.TempBytes, given.TempBytes},
		{"output", asked.OutputBytes, given.OutputBytes}, {"processes", asked.Processes, given.Processes},
	} {
		if limit.asked != limit.given { // What is given is never the higher of the two.
			higher = append(higher, "a higher "+limit.key+" limit")
		}
	}
	return higher
}

// restrainedTerms returns a task's terms while edits wait for a review.
func (p *Policy) restrainedTerms(t *wire.Task) Terms {
	b, asked := p.restraint, p.ownTerms(t)
	edited, isNew := b.RunnersEdited, false
	if t.Runner == wire.CommandRunner {
		edited, isNew = b.commandEdited(t)
	}
	given := asked
	if !isNew {
		given = b.allowedByBoth(asked, b.trusted.ownTerms(t))
	}
	if !edited {
		return given
	}
	exec, open := p.ExecTerms()
	beyond := reach.Beyond(given.Grants, exec.Grants)
	switch {
	case !open:
		given.NeedsReview = wire.PolicyFile + " no longer has [exec]"
	case given.Approval != "":
		given.NeedsReview = "it needs approval"
	case exec.Approval != "":
		given.NeedsReview = "[exec] needs approval"
	case len(beyond) > 0:
		given.NeedsReview = "[exec] lacks its grant of " + wire.SomeNames(beyond)
	case given.Pool != exec.Pool:
		given.NeedsReview = "[exec] has another pool"
	case t.Runner != wire.CommandRunner && len(b.Outside) > 0:
		given.NeedsReview = "the config now reads files outside the project"
	default:
		waiting := given.Waiting
		given = stricter(given, exec)
		given.Unreviewed, given.Waiting = true, waiting
	}
	return given
}

// commandEdited reports whether a command task runs something else than it did, and whether it is new altogether.
func (b *restraint) commandEdited(t *wire.Task) (edited, isNew bool) {
	for _, table := range []string{t.Name, FullName(t)} {
		if c := b.File.Tasks[table].Command; c.Run != nil && commandName(table) == t.Name {
			was := c.task(t.Name)
			return !slices.Equal(was.Argv, t.Argv) || was.Dir != t.Dir || len(was.Parameters) != len(t.Parameters), false
		}
	}
	return true, true
}
