package machine

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/toolchain"
	"github.com/runclerk/runclerk/workers/workspace"
)

// grant adds the granted paths. One that leads through a place where tasks write is left out,
// since a task could have left a symlink there to choose what it means.
func (p *project) grant(st *stage, grants events.Grants) error {
	var written []string
	for _, entry := range grants.Write {
		written = append(written, p.absolute(entry))
	}
	resolve := func(entry string) (given, target string, ok bool) {
		given = p.absolute(entry)
		target = files.Real(given)
		steered := toolchain.InProject(given, p.place.Root) || slices.ContainsFunc(written, func(dir string) bool {
			rest, below := strings.CutPrefix(given, dir+"/")
			return below && target != filepath.Join(files.Real(dir), rest)
		})
		return given, target, !steered && !files.Within(p.machine.Config.DataDir, target)
	}
	var links []sandbox.Mount
	for _, entry := range grants.Read {
		if given, target, ok := resolve(entry); ok {
			st.mount(sandbox.Mount{Path: target})
			links = append(links, sandbox.Mount{Path: given, Source: target})
		}
	}
	for _, entry := range grants.Write {
		if given, target, ok := resolve(entry); ok {
			if err := workspace.Provide(target, workspace.NamesFile(entry)); err != nil {
				return fmt.Errorf("creating %s, which write grants: %w", entry, err)
			}
			st.mount(sandbox.Mount{Path: target, Writable: true})
			links = append(links, sandbox.Mount{Path: given, Source: target, Writable: true})
		}
	}
	for _, entry := range grants.Sockets {
		if given, target, ok := resolve(entry); ok || given == target && files.Within(p.place.Root, target) {
			st.view.Sockets = append(st.view.Sockets, target)
			links = append(links, sandbox.Mount{Path: given, Source: target, Writable: true})
		}
	}
	// Where the sandbox lacks the symlink that a grant goes through, such as /var/run, the target
	// shows at both paths. The data directory is hidden at its own path alone.
	for _, link := range links {
		if link.Path != link.Source && !st.showsHost(link.Path) && !files.Within(link.Source, p.machine.Config.DataDir) && !files.Within(link.Source, p.place.Root) {
			st.mount(link)
		}
	}
	return nil
}

func (st *stage) showsHost(path string) bool {
	return slices.ContainsFunc(sandbox.SystemFolders(), func(dir string) bool { return files.Within(dir, path) }) ||
		slices.ContainsFunc(st.view.Mounts, func(m sandbox.Mount) bool { return m.Source == "" && files.Within(m.Path, path) })
}

func (p *project) absolute(path string) string {
	path = p.env.Expand(path)
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(p.place.Root, path)
}
