package schedule

import (
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// maxOriginBytes is far above any real remote's URL.
const maxOriginBytes = 1000

func checkOrigin(o events.Origin) error {
	if len(o.Host+o.Path+o.Folder+strings.Join(o.Roots, " ")) > maxOriginBytes {
		return wire.Errorf(wire.LimitExceeded, "the URL of the git remote is over the limit of %d bytes", maxOriginBytes)
	}
	return nil
}

// CheckName refuses a working tree that has only happened upon the name of another repository's
// project. A name that a person chose, or that comes with no tree, is taken at its word.
func (s *State) CheckName(project string, naming *wire.Naming) error {
	if naming == nil {
		return nil
	}
	if err := checkOrigin(naming.Origin); err != nil {
		return err
	}
	owner, taken := s.origins[project]
	if !taken || naming.Chosen || owner.Matches(naming.Origin) {
		return nil
	}
	return wire.Errorf(wire.NoProject, "the project %s on this server is %s, and this is %s. For a project of its own, put another name at the top of %s: project = \"NAME\". "+
		"For a fork, put project = %q there. If the repository has moved, or the name should be its own, have a reviewer run `runclerk take-name` in a checkout of it",
		project, owner, naming.Origin, wire.PolicyFile, project)
}

// ClaimName gives a source's project to its repository, unless it belongs to one already. It also
// notes the first commit of an owner that had none.
func (s *State) ClaimName(now time.Time, actor string, source wire.Source) error {
	if source.Naming == nil || source.Project == "" {
		return nil
	}
	origin := source.Naming.Origin
	owner, taken := s.origins[source.Project]
	if !taken || len(owner.Roots) == 0 && len(origin.Roots) > 0 && owner.Matches(origin) {
		return s.GiveName(now, actor, source.Project, origin)
	}
	return s.CheckName(source.Project, source.Naming)
}

// GiveName gives a project to a repository, whichever had it.
func (s *State) GiveName(now time.Time, actor, project string, origin events.Origin) error {
	if err := checkOrigin(origin); err != nil {
		return err
	}
	return s.Record(now, actor, project, &events.Named{Origin: origin})
}
