package machine

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// keepBeneath leaves out each path of [events.Grants.Beneath] that would give more than the path above it does:
// one that goes through a symlink, or into one of the sandbox's own mounts, which a deeper grant would outrank.
func (p *project) keepBeneath(grants events.Grants, own []sandbox.Mount) events.Grants {
	if len(grants.Beneath) == 0 {
		return grants
	}
	home := p.toolchains().Env["HOME"]
	own = append(slices.Clip(own), sandbox.Mount{Path: p.place.Repo.Common})
	keep := func(entries []string, write bool) []string {
		return slices.DeleteFunc(slices.Clone(entries), func(entry string) bool {
			above, marked := grants.Beneath[entry]
			if !marked {
				return false
			}
			top, given := p.absolute(above), p.absolute(entry)
			realTop, target := files.Real(top), files.Real(given)
			outranked := func(m sandbox.Mount) bool {
				between := m.Path != "" && files.Within(realTop, m.Path) && files.Within(m.Path, target)
				return between && (write || m.Source != "") && (m.Path != home || realTop != home)
			}
			return target != filepath.Join(realTop, strings.TrimPrefix(given, top)) || slices.ContainsFunc(own, outranked)
		})
	}
	grants.Read, grants.Write, grants.Sockets = keep(grants.Read, false), keep(grants.Write, true), keep(grants.Sockets, false)
	return grants
}

// openedInProject returns the paths at and below which the grants open protected files, relative to the root.
// A path that holds the whole project opens none, and so neither does one that is granted for lying beneath it.
func (p *project) openedInProject(grants events.Grants) (opened []string) {
	inProject := func(entry string) (string, bool) {
		rel, err := filepath.Rel(p.place.Root, p.absolute(entry))
		return rel, err == nil && filepath.IsLocal(rel) && rel != "."
	}
	for _, entry := range grants.Write {
		rel, opens := inProject(entry)
		if above, marked := grants.Beneath[entry]; marked && opens {
			_, opens = inProject(above)
		}
		if opens {
			opened = append(opened, rel)
		}
	}
	return opened
}
