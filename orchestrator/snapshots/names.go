package snapshots

import (
	"context"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/blobs"
)

// origins holds, by project, the repository that its name belongs to.
type origins map[string]events.Origin

func (o origins) Apply(e events.Event) {
	if named, ok := e.Data.(*events.Named); ok {
		o[e.Subject] = named.Origin
	}
}

// maxOriginBytes is far above any real remote's URL.
const maxOriginBytes = 1000

func checkOrigin(o events.Origin) error {
	if len(o.Host+o.Path+o.Folder+strings.Join(o.Roots, " ")) > maxOriginBytes {
		return wire.Errorf(wire.LimitExceeded, "the URL of the git remote is over the limit of %d bytes", maxOriginBytes)
	}
	return nil
}

// check refuses a working tree that has only happened upon the name of another repository's
// project. A name that a person chose, or that comes with no tree, is taken at its word.
func (o origins) check(project string, naming *wire.Naming) error {
	if naming == nil {
		return nil
	}
	if err := checkOrigin(naming.Origin); err != nil {
		return err
	}
	owner, taken := o[project]
	if !taken || naming.Chosen || owner.Matches(naming.Origin) {
		return nil
	}
	return wire.Errorf(wire.NoProject, "the project %s on this server is %s, and this is %s. For a project of its own, put another name at the top of %s: project = \"NAME\". "+
		"For a fork, put project = %q there. If the repository has moved, or the name should be its own, have a reviewer run `runclerk take-name` in a checkout of it",
		project, owner, naming.Origin, wire.PolicyFile, project)
}

// ClaimName gives a source's project to its repository, unless it belongs to one already. It also
// notes the first commit of an owner that had none. It is part of a decision that the caller makes.
func (svc *Service) ClaimName(s *schedule.State, now time.Time, actor string, source wire.Source) error {
	if source.Naming == nil || !source.Named() {
		return nil
	}
	origin := source.Naming.Origin
	owner, taken := svc.origins[source.Project]
	if !taken || len(owner.Roots) == 0 && len(origin.Roots) > 0 && owner.Matches(origin) {
		return giveName(s, now, actor, source.Project, origin)
	}
	return svc.origins.check(source.Project, source.Naming)
}

// giveName gives a project to a repository, whichever had it.
func giveName(s *schedule.State, now time.Time, actor, project string, origin events.Origin) error {
	if err := checkOrigin(origin); err != nil {
		return err
	}
	return s.Record(now, actor, project, &events.Named{Origin: origin})
}

// namedBlobs is blobsOf for a name that may come from a working tree. It keeps two repositories that
// happen to have one name from sharing a project. The token comes first, since the refusal names the owner.
func (svc *Service) namedBlobs(c access.Caller, project string, naming *wire.Naming) (*blobs.Set, error) {
	found, err := svc.blobsOf(c, project)
	if err != nil {
		return nil, err
	}
	svc.Core.Read(func(core.Reader) { err = svc.origins.check(project, naming) })
	return found, err
}

// TakeName gives a project's name to the repository that the source is a checkout of.
func (svc *Service) TakeName(_ context.Context, c access.Caller, source wire.Source) (wire.None, error) {
	if source.Naming == nil {
		return wire.None{}, wire.Errorf(wire.InvalidRequest, "a name can be taken only from a checkout of the repository")
	}
	if _, err := svc.blobsOf(c, source.Project); err != nil {
		return wire.None{}, err
	}
	return wire.None{}, svc.Core.Decide(store.Command, func(s *schedule.State, now time.Time) error {
		return giveName(s, now, c.Actor, source.Project, source.Naming.Origin)
	})
}

// CheckName fails if the caller may not use a source's project, or if its name is another repository's.
func (svc *Service) CheckName(c access.Caller, source wire.Source) error {
	_, err := svc.namedBlobs(c, source.Project, source.Naming)
	return err
}
