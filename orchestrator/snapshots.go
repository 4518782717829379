package orchestrator

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/blobs"
)

var (
	miseEnvs = regexp.MustCompile(`^[\w,-]{0,200}$`)
	commitID = regexp.MustCompile(`^[0-9a-f]{0,64}$`)
)

const maxUnsent = 20

// locate returns the source as a worker may be given it. Only the owner of the data directory can
// name a folder of this machine. Anyone else names a snapshot, or a project that has been pushed,
// and has no say in the worker's environment.
func (o *Orchestrator) locate(ctx context.Context, c access.Caller, s wire.Source) (wire.Source, error) {
	if s.Project == "" && s.Snapshot == "" && s.Dir != "" {
		if !c.Local() || o.Clustered {
			return s, wire.Errorf(wire.Forbidden, "a team server runs snapshots, and never a folder of its own: set RUNCLERK_SERVER, or name a pushed project")
		}
		return s, nil
	}
	if s.Snapshot == "" {
		if err := o.usePushed(c, &s); err != nil {
			return s, err
		}
	}
	project, err := o.namedBlobs(c, s.Project, s.Naming)
	if err != nil {
		return s, err
	}
	root, err := wire.ParseDigest(s.Snapshot)
	if err != nil {
		return s, err
	}
	if !miseEnvs.MatchString(s.Env["MISE_ENV"]) || s.Justfile != "" && !filepath.IsLocal(s.Justfile) || !commitID.MatchString(s.Git.Commit) {
		return s, wire.Errorf(wire.InvalidRequest, "on a team server, MISE_ENV must be plain names, and a justfile must lie inside the project")
	}
	if s.Modes.Size() > events.MaxModesBytes {
		return s, wire.Errorf(wire.LimitExceeded, "the list of the snapshot's permissions is over %d KiB: state them by folder", events.MaxModesBytes>>10)
	}
	env := wire.Env{"MISE_ENV": s.Env["MISE_ENV"]}
	if mode, _ := policy.ParseMode(s.Env["TASK_MCP_MODE"]); mode == policy.AgentOnly { // It may narrow the mode, and never widen it.
		env["TASK_MCP_MODE"] = s.Env["TASK_MCP_MODE"]
	}
	s.Env, s.Actor, s.Snapshot, s.Dir, s.Chosen = env, c.Actor, root.String(), display.Clip(cmp.Or(s.Dir, s.Project), 1000), false
	s.Unsent = slices.Clone(s.Unsent[:min(len(s.Unsent), maxUnsent)])
	for i, name := range s.Unsent {
		s.Unsent[i] = display.Clip(name, 200)
	}
	size, err := project.Keep(ctx, o.payer(ctx, c.Actor), root)
	s.Bytes, s.Entries = size.Bytes, size.Inodes
	return s, err
}

func (o *Orchestrator) usePushed(c access.Caller, s *wire.Source) error {
	state := o.core.Lock()
	defer o.core.Unlock()
	all := state.Pushed()
	visible := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return !c.Sees(name) })
	if s.Project == "" && len(visible) == 1 {
		s.Project = visible[0]
	}
	if !slices.Contains(visible, s.Project) {
		what := "name a project"
		if s.Project != "" {
			what = "nothing has been pushed as " + display.Clip(s.Project, 100)
		}
		return wire.Errorf(wire.NoProject, "%s; those that %s can use: %s. `runclerk push` in a checkout adds one",
			what, c.Actor, cmp.Or(display.Clip(strings.Join(visible, ", "), 1000), "none"))
	}
	s.Snapshot, s.Git, s.Unsent, s.Dir = all[s.Project].Snapshot, all[s.Project].Git, all[s.Project].Unsent, ""
	return nil
}

// blobsOf returns a project's blobs, if the caller may use them. A worker may once it has been
// given something to do in that project.
func (o *Orchestrator) blobsOf(c access.Caller, project string) (*blobs.Project, error) {
	inFolder := c.Local() && filepath.IsAbs(project) // Such a project is named by its path.
	if err := wire.CheckProjectName(project); err != nil && !inFolder {
		return nil, err
	}
	if !c.Sees(project) || c.Role == events.Worker && !o.leases.WorksOn(c.Principal, project) {
		return nil, wire.Errorf(wire.Forbidden, "the token %s is not for the project %s: ask the server's admin, or set project in %s to the right name", c.Actor, project, wire.PolicyFile)
	}
	return o.Store.Blobs.Project(project), nil
}

func (o *Orchestrator) offer(ctx context.Context, c access.Caller, offer wire.Offer) (lacking wire.Lacking, err error) {
	project, err := o.namedBlobs(c, offer.Project, offer.Naming)
	if err = cmp.Or(err, o.Store.Room(store.Command)); err == nil {
		o.pinResult(c, offer)
		lacking.Blobs, err = project.Offer(ctx, o.uploader(ctx, c, offer.Execution, offer.Project), offer.Root, offer.Fresh)
	}
	return lacking, err
}

func (o *Orchestrator) upload(ctx context.Context, c access.Caller, upload wire.Upload) (wire.None, error) {
	project, err := o.blobsOf(c, upload.Project)
	if err = cmp.Or(err, o.Store.Room(store.Output)); err == nil {
		err = project.Upload(ctx, o.uploader(ctx, c, upload.Execution, upload.Project), upload.Pack)
	}
	return wire.None{}, err
}

func (o *Orchestrator) fetch(ctx context.Context, c access.Caller, fetch wire.Fetch) (wire.Bytes, error) {
	project, err := o.blobsOf(c, fetch.Project)
	if err != nil {
		return nil, err
	}
	found, err := project.Fetch(ctx, fetch.Blobs)
	return tree.Pack(found), err
}

func (o *Orchestrator) push(ctx context.Context, c access.Caller, source wire.Source) (wire.ProjectInfo, error) {
	source, err := o.locate(ctx, c, source)
	if err == nil && source.Snapshot == "" {
		err = wire.Errorf(wire.InvalidRequest, "push needs a team server: run `runclerk login URL`, or set RUNCLERK_SERVER")
	}
	if err == nil {
		err = o.spend(c.Actor, store.Cost{Log: noticeBytes})
	}
	if err != nil {
		return wire.ProjectInfo{}, err
	}
	source.Safe = true
	info, _ := o.describe(ctx, c, source) // With no worker to say that it is trusted, it is pushed all the same.
	info.Project, info.Snapshot = source.Project, source.Snapshot
	return info, o.core.Decide(store.Command, func(s *schedule.State, now time.Time) error {
		// A project that is trusted with other config may well be another repository's.
		if info.Trusted || len(s.Trusts(source.Project)) == 0 {
			if err := s.ClaimName(now, c.Actor, source); err != nil {
				return err
			}
		}
		return s.Record(now, c.Actor, source.Project, &events.Pushed{Snapshot: source.Snapshot, Git: source.Git, Unsent: source.Unsent})
	})
}
