package snapshots

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/policy"
)

var (
	plainNames = lazy.Regexp(`^[\w,-]{0,200}$`)
	commitID   = lazy.Regexp(`^[0-9a-f]{0,64}$`)
)

const maxUnsent = 20

// Locate returns the source as a worker may be given it. Only the owner of the data directory can
// name a folder of this machine. Anyone else names a snapshot, or a project that has been pushed,
// and has no say in the worker's environment.
func (svc *Service) Locate(ctx context.Context, c access.Caller, s wire.Source) (wire.Source, error) {
	if s.InFolder() {
		if !c.Local() || svc.Clustered {
			return s, wire.Errorf(wire.Forbidden, "a team server runs snapshots, and never a folder of its own: set RUNCLERK_SERVER, or name a pushed project")
		}
		return s, nil
	}
	if !s.Remote() {
		if err := svc.usePushed(c, &s); err != nil {
			return s, err
		}
	}
	project, err := svc.namedBlobs(c, s.Project, s.Naming)
	if err != nil {
		return s, err
	}
	root, err := wire.ParseDigest(s.Snapshot)
	if err != nil {
		return s, err
	}
	env := s.Env.ConfigChoice()
	if !allPlainNames(env) || s.Justfile != "" && !filepath.IsLocal(s.Justfile) || !commitID().MatchString(s.Git.Commit) {
		return s, wire.Errorf(wire.InvalidRequest, "on a team server, %s must be plain names, and a justfile must lie inside the project",
			strings.Join(wire.ConfigVariables(), " and "))
	}
	if s.Modes.Size() > events.MaxModesBytes {
		return s, wire.Errorf(wire.LimitExceeded, "the list of the snapshot's permissions is over %d KiB: state them by folder", events.MaxModesBytes>>10)
	}
	if mode, _ := policy.ParseMode(s.Env["TASK_MCP_MODE"]); mode == policy.AgentOnly { // It may narrow the mode, and never widen it.
		env["TASK_MCP_MODE"] = s.Env["TASK_MCP_MODE"]
	}
	s.Env, s.Actor, s.Snapshot, s.Dir, s.Chosen = env, c.Actor, root.String(), display.Clip(cmp.Or(s.Dir, s.Project), 1000), false
	s.Unsent = slices.Clone(s.Unsent[:min(len(s.Unsent), maxUnsent)])
	for i, name := range s.Unsent {
		s.Unsent[i] = display.Clip(name, 200)
	}
	size, err := project.Keep(ctx, svc.Payer(ctx, c.Actor), root)
	s.Bytes, s.Entries = size.Bytes, size.Inodes
	return s, err
}

func allPlainNames(env wire.Env) bool {
	for _, value := range env {
		if !plainNames().MatchString(value) {
			return false
		}
	}
	return true
}
