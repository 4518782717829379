package mise

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/mise/misefile"
)

// A toolVersion is a row of `mise ls --json`.
type toolVersion struct {
	Version     string
	Requested   string `json:"requested_version"`
	InstallPath string `json:"install_path"`
	Installed   bool
}

// addUnresolved adds the configured tools that `mise ls` leaves out when it is offline: those with
// a version, such as "latest", that nothing installed satisfies and only the network can resolve.
func (m *mise) addUnresolved(ctx context.Context, host runner.Host, call runner.Call, s *overview) error {
	requested := func(v toolVersion) bool { return v.Requested != "" }
	for _, config := range s.configs {
		for _, name := range config.Tools {
			if s.tools == nil || slices.ContainsFunc(s.tools[name], requested) {
				continue
			}
			out, err := host.Ask(ctx, call.With(slices.Concat(call.Argv, []string{"tool", "--json", "--", name}), offline))
			if _, failed := errors.AsType[runner.HostError](err); failed {
				return err
			}
			var about struct {
				Requested []string        `json:"requested_versions"`
				Source    wire.MiseSource `json:"config_source"`
			}
			_ = json.Unmarshal(misefile.Restore(out), &about) // with no answer, the tool does not count as missing
			// Only the config itself says whether the tool is meant for this system.
			source := m.parsed[about.Source.Path]
			if source == nil || !slices.ContainsFunc(source.Tools, func(t misefile.Tool) bool { return usualName(t.Name) == name }) {
				continue
			}
			for _, version := range about.Requested {
				s.tools[name] = append(s.tools[name], toolVersion{Requested: version, Installed: s.installed(misefile.Tool{Name: name, Version: version})})
			}
		}
	}
	return nil
}

// missing returns, by task, the tools that it lacks: the project's, and those that it or one of
// its dependencies needs.
func (s *overview) missing(tasks []wire.Task, needs map[string][]misefile.Tool) map[string][]string {
	var common []string
	for name, versions := range s.tools {
		for _, v := range versions {
			if !v.Installed && installable(v.Requested) {
				common = append(common, misefile.Tool{Name: name, Version: v.Requested}.String())
			}
		}
	}
	own := map[string][]string{}
	for task, tools := range needs {
		for _, tool := range tools {
			if s.tools != nil && installable(tool.Version) && !s.installed(tool) {
				own[task] = append(own[task], tool.String())
			}
		}
	}
	missing := map[string][]string{}
	for _, t := range tasks {
		all := slices.Concat(common, own[t.Name])
		for _, dependency := range t.Depends {
			all = append(all, own[dependency]...)
		}
		slices.SortFunc(all, runtimesFirst)
		missing[t.Name] = slices.Compact(all)
	}
	return missing
}

// runtimes are the tools that others are installed with, each after those that it may need.
var runtimes = []string{"node", "bun", "deno", "go", "rust", "python", "uv", "pipx", "ruby", "java", "dotnet", "erlang", "swift"}

func runtimesFirst(a, b string) int {
	rank := func(request string) int {
		name, _, _ := strings.Cut(request, "@")
		if i := slices.Index(runtimes, usualName(name)); i >= 0 {
			return i
		}
		return len(runtimes)
	}
	return cmp.Or(rank(a)-rank(b), strings.Compare(a, b))
}

// usualName returns the name under which mise lists a tool that config may spell in another way.
func usualName(name string) string {
	switch name {
	case "nodejs":
		return "node"
	case "golang":
		return "go"
	}
	return strings.TrimPrefix(name, "core:")
}

// subprojectTools returns the tools that a monorepo task's own folder asks for.
func (m *mise) subprojectTools(task string) []misefile.Tool {
	folder, _, _ := strings.Cut(task, ":")
	if !strings.HasPrefix(folder, "//") || folder+":" == m.prefix {
		return nil
	}
	rel, _ := filepath.Rel(strings.TrimSuffix(m.prefix, ":"), folder)
	var tools []misefile.Tool
	for _, path := range m.scopes[filepath.Join(m.project.Root, rel)] {
		tools = append(tools, m.parsed[path].Tools...)
	}
	return tools
}

func installable(version string) bool {
	return version != "" && version != "system" && !strings.HasPrefix(version, "path:") && !misefile.HasTemplate([]byte(version))
}

func (s *overview) installed(tool misefile.Tool) bool {
	wanted := strings.TrimPrefix(tool.Version, "prefix:")
	return slices.ContainsFunc(s.tools[tool.Name], func(v toolVersion) bool {
		// mise links names such as "lts" to the version that they stand for.
		return v.Installed && (wanted == "latest" || strings.HasPrefix(v.Version+".", wanted+".") || files.IsDir(filepath.Join(filepath.Dir(v.InstallPath), wanted)))
	})
}

// watchStore makes any install or removal a change.
func (m *mise) watchStore() {
	installs := filepath.Join(m.store, "installs")
	visible := func(name string) bool { return name[0] != '.' }
	tools, _ := m.project.Watch.List(installs, visible)
	for _, tool := range tools {
		_, _ = m.project.Watch.List(filepath.Join(installs, tool), visible)
	}
}
