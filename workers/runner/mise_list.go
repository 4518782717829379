package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner/misefile"
)

// A survey is what mise says of a project. Only the tasks are essential.
type survey struct {
	entries []misefile.Entry
	usage   []byte
	configs []struct{ Path string }
	tools   map[string][]toolVersion
}

// A toolVersion is a row of `mise ls --json`.
type toolVersion struct {
	Version     string
	Requested   string `json:"requested_version"`
	InstallPath string `json:"install_path"`
	Installed   bool
}

func (m *mise) list(ctx context.Context, program string) (listing, error) {
	const maxRounds = 3
	m.watchStore()
	var found listing
	for range maxRounds {
		m.trustFiles(&m.base)
		call := m.call(func(f *file) bool { return f.runner == "mise" }, program)
		s, err := m.survey(ctx, m.Host, call.with(call.Argv, safeMode))
		if _, failed := errors.AsType[*ExitError](err); failed && m.partial {
			s, err = m.survey(ctx, m.Host, defused(call.with(call.Argv, safeMode)))
		}
		if m.partial {
			found.evaluate = m.evaluate
		}
		if err != nil {
			return found, err
		}
		before := len(m.files)
		if err := m.catchUp(s); err != nil {
			return listing{}, err
		}
		if len(m.files) == before {
			listed := m.listing(s)
			listed.evaluate = found.evaluate
			return listed, nil
		}
	}
	return listing{}, errors.New("its config keeps changing: try again")
}

func (m *mise) evaluate(ctx context.Context, host Host) (listing, error) {
	s, err := m.survey(ctx, host, m.call(func(*file) bool { return true }, m.programs["mise"]))
	if err != nil {
		return listing{}, err
	}
	return m.listing(s), nil
}

func defused(call Call) Call {
	call.Pins = slices.Clone(call.Pins)
	for i := range call.Pins {
		call.Pins[i].Content = misefile.Defuse(call.Pins[i].Content)
	}
	return call
}

// survey runs mise's listings side by side.
func (m *mise) survey(ctx context.Context, host Host, call Call) (*survey, error) {
	commands := [][]string{
		{"tasks", "ls", "--json", "--all", "--hidden"},
		{"tasks", "ls", "--usage", "--all", "--hidden"},
		{"config", "ls", "--json"},
		{"ls", "--json"},
	}
	// Looking for arg() in a script would run each exec() in it.
	call = call.with(call.Argv, wire.Env{"MISE_TASK_DISABLE_SPEC_FROM_RUN_SCRIPTS": "1"})
	outputs, errs := make([][]byte, len(commands)), make([]error, len(commands))
	var wg sync.WaitGroup
	for i, args := range commands {
		wg.Go(func() {
			out, err := host.exec(ctx, call.with(slices.Concat(call.Argv, args), offline))
			if errs[i] = err; err == nil {
				outputs[i] = misefile.Restore(out)
			}
		})
	}
	wg.Wait()
	if host, ok := errors.AsType[hostError](errors.Join(errs...)); ok {
		return nil, host
	}
	if err := cmp.Or(errs[0], errs[2]); err != nil {
		return nil, err
	}
	s := &survey{usage: outputs[1]}
	var err error
	if s.entries, err = misefile.ParseEntries(outputs[0]); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(outputs[2], &s.configs); err != nil {
		return nil, fmt.Errorf("its config list is in a form that runclerk does not know: %w", err)
	}
	_ = json.Unmarshal(outputs[3], &s.tools) // with no answer, no tool counts as missing
	return s, nil
}

// catchUp adds the files that mise says it read and that we did not foresee: its list of names
// grows, and it can search a monorepo by itself.
func (m *mise) catchUp(s *survey) error {
	var err error
	for _, config := range s.configs {
		switch path := config.Path; {
		case m.files[path] != nil || m.isGlobal(path):
		case strings.HasSuffix(path, ".toml") && !versionFile.MatchString(filepath.Base(path)):
			err = cmp.Or(err, m.readConfig(path, m.Root, usual(path)))
		default:
			_, _ = m.add(path, claim{runner: "mise", role: events.RoleData})
		}
	}
	for _, e := range s.entries {
		for _, path := range e.Files() {
			if m.parsed[path] != nil || !filepath.IsAbs(path) || m.isGlobal(path) {
				continue
			}
			for dir := filepath.Dir(path); tree.Within(m.Root, dir) && dir != m.Root; dir = filepath.Dir(dir) {
				err = cmp.Or(err, m.findIn(m.folder(dir)))
			}
			err = cmp.Or(err, m.readTask(path, m.Root, claim{runner: "mise", referred: true}))
		}
	}
	return err
}

func (m *mise) listing(s *survey) listing {
	project := misefile.Project{Entries: s.entries, Usage: s.usage, Prefix: m.prefix, Files: map[string]misefile.File{}}
	for path, config := range m.parsed {
		project.Files[path] = misefile.File{Config: config, Content: m.files[path].Content}
	}
	for _, path := range m.active {
		project.Active = append(project.Active, m.parsed[path])
	}
	tasks, needs := project.Tasks()
	for i := range tasks {
		t := &tasks[i]
		t.Argv = []string{"mise", "run", "--no-timings", t.Name, "--"}
		if t.Confirm {
			t.Argv = slices.Insert(t.Argv, 2, "--yes")
		}
		needs[t.Name] = append(needs[t.Name], m.subprojectTools(t.Name)...)
	}
	return listing{tasks: tasks, missing: s.missing(tasks, needs)}
}

// missing returns, by task, the tools that it lacks: the project's, and those that it or one of
// its dependencies needs.
func (s *survey) missing(tasks []wire.Task, needs map[string][]misefile.Tool) map[string][]string {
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
		slices.Sort(all)
		missing[t.Name] = slices.Compact(all)
	}
	return missing
}

// subprojectTools returns the tools that a monorepo task's own folder asks for.
func (m *mise) subprojectTools(task string) []misefile.Tool {
	folder, _, _ := strings.Cut(task, ":")
	if !strings.HasPrefix(folder, "//") || folder+":" == m.prefix {
		return nil
	}
	rel, _ := filepath.Rel(strings.TrimSuffix(m.prefix, ":"), folder)
	var tools []misefile.Tool
	for _, path := range m.scopes[filepath.Join(m.Root, rel)] {
		tools = append(tools, m.parsed[path].Tools...)
	}
	return tools
}

func installable(version string) bool {
	return version != "" && version != "system" && !strings.HasPrefix(version, "path:") && !misefile.HasTemplate([]byte(version))
}

func (s *survey) installed(tool misefile.Tool) bool {
	wanted := strings.TrimPrefix(tool.Version, "prefix:")
	return slices.ContainsFunc(s.tools[tool.Name], func(v toolVersion) bool {
		// mise links names such as "lts" to the version that they stand for.
		return v.Installed && (wanted == "latest" || strings.HasPrefix(v.Version+".", wanted+".") || isDir(filepath.Join(filepath.Dir(v.InstallPath), wanted)))
	})
}

// watchStore makes any install or removal a change.
func (m *mise) watchStore() {
	installs := filepath.Join(m.store, "installs")
	visible := func(name string) bool { return name[0] != '.' }
	tools, _ := m.watch.List(installs, visible)
	for _, tool := range tools {
		_, _ = m.watch.List(filepath.Join(installs, tool), visible)
	}
}
