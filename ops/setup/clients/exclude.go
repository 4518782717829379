package clients

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/ops/route"
	"github.com/runclerk/runclerk/ops/setup/edits"
	"github.com/runclerk/runclerk/workers/files"
)

// ownFiles returns the paths of a client's files that lie in the project, from the top of the main worktree.
func (p Project) ownFiles(c Client) (paths []string) {
	top := route.FindRepository(p.Checkouts[0]).Top
	for _, change := range p.Changes(c) {
		inLinked := slices.ContainsFunc(p.Checkouts[1:], func(root string) bool { return files.Within(root, change.Path) })
		if top != "" && files.Within(p.Checkouts[0], change.Path) && !inLinked {
			paths = append(paths, strings.TrimPrefix(change.Path, top))
		}
	}
	return paths
}

// MayBeCommitted reports whether a file of settings is one that projects share through git.
func (p Project) MayBeCommitted(path string) bool {
	common := route.FindRepository(p.Root).Common
	return common != "" && files.Within(p.Root, path) && !files.Within(common, path) && path != claudeLocal(p.Root)
}

// Exclusion returns the change that keeps git from adding these clients' files, which name paths of this
// machine. There is none outside a repository.
func (p Project) Exclusion(connected []Client) []edits.Change {
	common := route.FindRepository(p.Root).Common
	if common == "" {
		return nil
	}
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
	var lines []string
	for _, c := range connected {
		for _, path := range p.ownFiles(c) {
			lines = append(lines, escape.Replace(path)+"\n")
		}
	}
	return []edits.Change{{
		Path: filepath.Join(common, "info", "exclude"), Purpose: "so that git leaves out the files that name this machine's paths",
		Add: func(text string) (string, error) {
			for _, line := range lines {
				if !slices.Contains(slices.Collect(strings.Lines(display.EndLine(text))), line) {
					text = display.EndLine(text) + line
				}
			}
			return text, nil
		},
		Remove: removeLines,
	}}
}

func removeLines(text, before, after string) (kept string, _ error) {
	found, left := slices.Collect(strings.Lines(display.EndLine(before))), slices.Collect(strings.Lines(after))
	for line := range strings.Lines(text) {
		if slices.Contains(found, line) || !slices.Contains(left, line) {
			kept += line
		}
	}
	return kept, nil
}
