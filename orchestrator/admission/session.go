package admission

import (
	"context"
	"log/slog"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/reach"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/orchestrator/projects"
)

// sharedSandbox lets a plan run in its session's sandbox, or returns nil if it must run alone.
func sharedSandbox(v projects.Visit, cmd command, p plan) *wire.SharedSandbox {
	if cmd.Session == "" || v.Source.Remote() || !p.request.Kind.RunsProjectCode() {
		return nil
	}
	exec, open := v.Policy.ExecTerms()
	if !open || !mayShare(p.terms, exec.Grants) {
		return nil
	}
	return &wire.SharedSandbox{Grants: exec.Grants, Holder: cmd.Holder}
}

// endClosedSessions follows a refusal. No worker hears of a refused command, so none would learn that [exec] has gone.
func (svc *Service) endClosedSessions(ctx context.Context, v projects.Visit, cmd command, refusal error) {
	if cmd.Session == "" || !wire.Is(refusal, wire.ExecClosed) {
		return
	}
	if err := svc.Projects.NarrowSessions(ctx, v); err != nil {
		slog.Warn("ending the processes of sessions whose [exec] has gone", "error", err)
	}
}

// mayShare reports whether work on these terms may share a sandbox with shell commands, which can read its temp files and
// reach its ports. The sandbox has the temp space of [exec], and room for no more processes than that.
func mayShare(terms policy.Terms, exec events.Grants) bool {
	own := terms.Grants
	moreProcesses := exec.Limits.Processes > 0 && (own.Limits.Processes == 0 || own.Limits.Processes > exec.Limits.Processes)
	return terms.Approval == "" && len(own.Secrets) == 0 && reach.Within(own, exec) &&
		own.Unconfined == exec.Unconfined && own.Limits.TempBytes == exec.Limits.TempBytes && !moreProcesses
}
