package policy

import (
	"encoding/json"
	stdpath "path"
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// Stored returns the file as [events.Trusted] keeps it, or nil if it has no [exec]. Its comments are
// left out, since nothing can be taken out of the log.
func (f *File) Stored() json.RawMessage {
	if f.Exec == nil {
		return nil
	}
	stored, _ := json.Marshal(f) // Every value of a parsed file encodes.
	return stored
}

// A Baseline is a trusted config with [exec], and how today's differs from it. Once a person has opened
// shell commands, an edit can do nothing that a command could not, as long as it gains no grant.
// So work goes on under [NewUnreviewed] while the edits wait for a review.
type Baseline struct {
	Index int   // of the trusted config
	File  *File // its runclerk.toml

	PolicyEdited   bool // runclerk.toml differs
	SettingsEdited bool
	// RunnersEdited is set if any other file differs. That counts as an edit to every task of just and mise,
	// since we cannot tell which of them it affects.
	RunnersEdited bool
	// Outside names the files beyond the project that the edited ones bring in. A command cannot read those.
	Outside []string
}

// FindBaseline compares a config with a project's trusted ones, oldest first. It picks one that has the same
// runclerk.toml, or else the latest, and returns nil if that has no [exec].
// usersOwn names the files that the user's own settings bring in, whatever the project says.
func FindBaseline(trusted []*events.Trusted, current []events.File, usersOwn []string) *Baseline {
	i, today := pickVersion(trusted, current), digestOf(current, wire.PolicyFile)
	if i < 0 {
		return nil
	}
	files := trusted[i].Files
	b := &Baseline{
		Index: i, PolicyEdited: digestOf(files, wire.PolicyFile) != today, RunnersEdited: !coversRunners(files, current),
		SettingsEdited: digestOf(files, wire.SettingsFile) != digestOf(current, wire.SettingsFile),
	}
	if err := json.Unmarshal(trusted[i].Policy, &b.File); err != nil || b.File == nil || b.File.Exec == nil {
		return nil
	}
	for _, f := range current {
		if b.RunnersEdited && outside(f) && !slices.Contains(usersOwn, f.Path) && !knownOutside(files, f) {
			b.Outside = append(b.Outside, f.Path)
		}
	}
	return b
}

// pickVersion returns an index, or -1. Of the versions with one runclerk.toml it prefers one that has today's other files.
func pickVersion(trusted []*events.Trusted, current []events.File) int {
	if len(trusted) == 0 {
		return -1
	}
	wanted := digestOf(current, wire.PolicyFile)
	hasWanted := func(t *events.Trusted) bool { return digestOf(t.Files, wire.PolicyFile) == wanted }
	if !slices.ContainsFunc(trusted, hasWanted) {
		wanted = digestOf(trusted[len(trusted)-1].Files, wire.PolicyFile)
	}
	latest := -1
	for i, t := range slices.Backward(trusted) {
		if !hasWanted(t) {
			continue
		}
		if coversRunners(t.Files, current) {
			return i
		}
		latest = max(latest, i)
	}
	return latest
}

func digestOf(files []events.File, path string) string {
	if i := slices.IndexFunc(files, func(f events.File) bool { return f.Path == path }); i >= 0 {
		return files[i].Digest
	}
	return ""
}

// coversRunners is [Covers] for all but runclerk.toml.
func coversRunners(trusted, current []events.File) bool {
	isPolicy := func(f events.File) bool { return f.Path == wire.PolicyFile }
	return Covers(slices.DeleteFunc(slices.Clone(trusted), isPolicy), slices.DeleteFunc(slices.Clone(current), isPolicy))
}

// knownOutside reports whether the trusted config had a file too: the same content under the same
// name, or for data, which may change with no review, the same path.
func knownOutside(trusted []events.File, f events.File) bool {
	return slices.ContainsFunc(trusted, func(t events.File) bool {
		return t.Digest == f.Digest && stdpath.Base(t.Path) == stdpath.Base(f.Path) || f.Role == events.RoleData && t.Path == f.Path
	})
}
