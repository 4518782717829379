package schedule

import (
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// maxOriginBytes is far above any real remote's URL.
const maxOriginBytes = 1000

// CheckName refuses a working tree that has only happened upon the name of another repository's
// project. A name that a person chose, or that comes with no tree, is taken at its word.
func (s *State) CheckName(project string, naming *wire.Naming) error {
	if naming == nil {
		return nil
	}
	if len(naming.Origin.String()) > maxOriginBytes {
		return wire.Errorf(wire.LimitExceeded, "the URL of the git remote is over the limit of %d bytes", maxOriginBytes)
	}
	owner, taken := s.origins[project]
	if !taken || naming.Chosen || owner.Matches(naming.Origin) {
		return nil
	}
	return wire.Errorf(wire.NoProject, "the project %s on this server is %s, and this is %s. For a project of its own, put another name at the top of %s: project = \"NAME\". "+
		"If it is the same project, as a fork or a moved repository is, put project = %q there", project, owner, naming.Origin, wire.PolicyFile, project)
}

// ClaimName gives a source's project to its repository, unless it belongs to one already.
func (s *State) ClaimName(now time.Time, actor string, source wire.Source) error {
	if _, taken := s.origins[source.Project]; taken || source.Naming == nil || source.Project == "" {
		return s.CheckName(source.Project, source.Naming)
	}
	return s.Record(now, actor, source.Project, &events.Named{Origin: source.Naming.Origin})
}
