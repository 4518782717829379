package projects

import (
	"cmp"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/policy"
)

// A standing is how an inspected config relates to the trusted ones. It is one of three: trusted, edited
// since it was trusted with [exec], or neither, which is the zero standing.
type standing struct {
	trust    trust            // under which its executions are admitted
	baseline *policy.Baseline // nil unless it is edited
}

// A policyKey names one of an inspection's policies.
type policyKey struct {
	mode     policy.Mode
	baseline *policy.Baseline
}

// standingOf works a config's standing out again only when the project's trust has changed.
func (svc *Service) standingOf(p *inspection, forShell bool) standing {
	trusts := svc.trusts(p.config.Project)
	if len(trusts) == 0 {
		return standing{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if latest := trusts[len(trusts)-1].seq; latest != p.latestTrust {
		p.latestTrust, p.standing = latest, p.compare(trusts, forShell)
		clear(p.policies)
	}
	return p.standing
}

// compare finds a config's standing. A shell command's rests on runclerk.toml alone.
func (p *inspection) compare(trusts []trust, forShell bool) standing {
	versions := make([]*events.Trusted, len(trusts))
	for i, t := range slices.Backward(trusts) {
		if !forShell && (t.Config == p.config.Digest || policy.Covers(t.Files, p.files)) {
			return standing{trust: t}
		}
		versions[i] = t.Trusted
	}
	base := policy.FindBaseline(versions, p.files, p.config.UsersOwn)
	switch {
	case base == nil:
		return standing{}
	case forShell && !base.PolicyEdited:
		return standing{trust: trusts[base.Index]}
	}
	return standing{trusts[base.Index], base}
}

// Reviewed reports whether a person has trusted the config as it is now.
func (v Visit) Reviewed() bool { return v.TrustSeq > 0 && v.Baseline == nil }

// policyInForce returns what may run as the config stands.
func (v Visit) policyInForce() (*policy.Policy, error) {
	return v.policyFor(v.Baseline, v.Reviewed() || v.Baseline != nil && !v.Baseline.SettingsEdited)
}

// policyIfTrusted returns what could run once the config was trusted.
func (v Visit) policyIfTrusted() (*policy.Policy, error) { return v.policyFor(nil, true) }

// policyFor applies the caller's mode, or else that of the project's settings if they are trusted.
func (v Visit) policyFor(base *policy.Baseline, settingsTrusted bool) (*policy.Policy, error) {
	setting := v.Source.Env["TASK_MCP_MODE"]
	if settingsTrusted {
		setting = cmp.Or(setting, v.Mode)
	}
	mode, err := policy.ParseMode(setting)
	if base == nil {
		err = cmp.Or(v.cached.fileErr, err)
	}
	if err != nil {
		return nil, err
	}
	v.cached.mu.Lock()
	defer v.cached.mu.Unlock()
	key := policyKey{mode, base}
	switch {
	case v.cached.policies[key] != nil:
	case base == nil:
		v.cached.policies[key] = policy.New(&v.Catalog, v.PolicyFile, mode)
	default:
		v.cached.policies[key] = policy.NewUnreviewed(&v.Catalog, v.PolicyFile, v.cached.fileErr, *base, mode)
	}
	return v.cached.policies[key], nil
}

// Evaluable returns the digest of the config if its code may run, and otherwise nothing.
func (v Visit) Evaluable() string {
	if v.TrustSeq == 0 || v.Source.Safe {
		return ""
	}
	if v.Baseline != nil {
		if p, err := v.policyInForce(); err != nil || !p.MayEvaluate() {
			return ""
		}
	}
	return v.Digest
}

// TrustedOutside returns the trusted config's files beyond the project, which its runners need.
func (v Visit) TrustedOutside() (files []events.File) {
	for _, f := range v.trustedFiles {
		if strings.HasPrefix(f.Path, "/") && f.Role != events.RoleData {
			files = append(files, f)
		}
	}
	return files
}

// waiting says how things stand while edits wait for a review, and otherwise nothing.
func (v Visit) waiting() string {
	switch {
	case v.Baseline == nil:
		return ""
	case v.cached.fileErr != nil:
		return "nothing gets a grant until a person mends " + v.cached.fileErr.Error()
	}
	return "edits to " + wire.SomeNames(changedPaths(v.trustedFiles, v.Digests)) + " wait for a review. Meanwhile work goes on with no more than was trusted, " +
		"apart from the tasks that need the review. A person does it with: " + v.Source.TrustCommand(v.Root)
}

// NeedsReview returns the refusal for one thing that must wait for a review, where others need not.
func (svc *Service) NeedsReview(v Visit, what, why string) error {
	return wire.Errorf(wire.Untrusted, "%s waits for a review, since the config was edited (%s) and %s. Nothing was run. %s",
		what, wire.SomeNames(changedPaths(v.trustedFiles, v.Digests)), why, svc.askForReview(v))
}
