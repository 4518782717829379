package mise

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/mise/misefile"
)

// An overview is what mise says of a project. Only the tasks are essential.
type overview struct {
	entries []misefile.Entry
	usage   []byte
	configs []struct {
		Path  string
		Tools []string
	}
	tools map[string][]toolVersion
}

func (m *mise) List(ctx context.Context, program string) (runner.Listing, error) {
	const maxRounds = 3
	m.watchStore()
	m.markMonorepos(ctx, program)
	var found runner.Listing
	for range maxRounds {
		m.trustFiles(&m.project.Base)
		call := m.project.Call(func(f *runner.FoundFile) bool { return f.Runner == Name }, program)
		call = call.WithEnv(safeMode)
		if m.anyConfig((*misefile.Config).HasTaskDefaults) && m.anyConfig(func(c *misefile.Config) bool { return c.Experimental }) {
			// Safe mode ignores the project's settings, and so would hide what the defaults add to a task.
			call.Env["MISE_EXPERIMENTAL"] = "1"
		}
		if err := m.checkKeys(ctx, call); err != nil {
			return runner.Listing{}, err
		}
		s, err := m.query(ctx, m.project.Host, call)
		if _, failed := errors.AsType[*runner.ExitError](err); failed && m.partial {
			s, err = m.query(ctx, m.project.Host, defused(call))
		}
		if m.partial {
			found.Evaluate = m.evaluate
		}
		if err != nil {
			return found, err
		}
		before := len(m.project.Files)
		if err := m.addReportedFiles(s); err != nil {
			return runner.Listing{}, err
		}
		if len(m.project.Files) == before {
			listed := m.toListing(s)
			listed.Evaluate = found.Evaluate
			return listed, nil
		}
	}
	return runner.Listing{}, errors.New("its config keeps changing: try again")
}

// checkKeys fails for a key outside any task that we do not know, unless mise says that it ignores it.
func (m *mise) checkKeys(ctx context.Context, call runner.Call) error {
	warnings, asked := "", false
	for _, o := range m.origins {
		for _, key := range m.parsed[o.file.FoundAt].Unknown {
			if o.use.Supplied {
				continue // The user's own config is not the project's to vouch for.
			}
			if !asked {
				argv := []string{"/bin/sh", "-c", `"$0" tasks ls --all 2>&1 >/dev/null; exit 0`, call.Argv[0]}
				out, err := m.project.Ask(ctx, defused(call).With(argv, offline).With(argv, wire.Env{"MISE_LOG_LEVEL": "warn", "MISE_QUIET": "false"}))
				if err != nil {
					return err
				}
				warnings, asked = string(out), true
			}
			if !misefile.Ignores(warnings, strings.TrimPrefix(o.file.FoundAt, m.project.Home), key) {
				return fmt.Errorf("%s has the key %.60q, %w: remove it, move it under [_], or upgrade runclerk", o.file.Path, key, runner.ErrUnknownKey)
			}
		}
	}
	return nil
}

func (m *mise) evaluate(ctx context.Context, host runner.Host) (runner.Listing, error) {
	s, err := m.query(ctx, host, m.project.Call(func(*runner.FoundFile) bool { return true }, m.project.Program(Name)))
	if err != nil {
		return runner.Listing{}, err
	}
	return m.toListing(s), nil
}

// query runs mise's listings side by side.
func (m *mise) query(ctx context.Context, host runner.Host, call runner.Call) (*overview, error) {
	commands := [][]string{
		{"tasks", "ls", "--json", "--all", "--hidden"},
		{"tasks", "ls", "--usage", "--all", "--hidden"},
		{"config", "ls", "--json"},
		{"ls", "--json"},
	}
	// Looking for arg() in a script would run each exec() in it.
	call = call.WithEnv(wire.Env{"MISE_TASK_DISABLE_SPEC_FROM_RUN_SCRIPTS": "1"})
	outputs, errs := make([][]byte, len(commands)), make([]error, len(commands))
	var wg panics.WaitGroup
	for i, args := range commands {
		wg.Go(func() {
			out, err := host.Ask(ctx, call.WithArgs(args...).WithEnv(offline))
			errs[i] = err
			if err == nil {
				outputs[i] = misefile.Restore(out)
			}
		})
	}
	wg.Wait()
	if host, ok := errors.AsType[runner.HostError](errors.Join(errs...)); ok {
		return nil, host
	}
	if err := cmp.Or(errs[0], errs[2]); err != nil {
		return nil, err
	}
	s := &overview{usage: outputs[1]}
	var err error
	s.entries, err = misefile.ParseEntries(outputs[0])
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(outputs[2], &s.configs); err != nil {
		return nil, fmt.Errorf("its config list is in a form that runclerk does not know: %w", err)
	}
	_ = json.Unmarshal(outputs[3], &s.tools) // with no answer, no tool counts as missing
	return s, m.addUnresolved(ctx, host, call, s)
}

// addReportedFiles adds the files that mise says it read and that we did not foresee: its
// list of names grows, and it can search a monorepo by itself.
func (m *mise) addReportedFiles(s *overview) error {
	var err error
	for _, config := range s.configs {
		switch path := config.Path; {
		case m.project.Files[path] != nil || m.isGlobal(path):
		case strings.HasSuffix(path, ".toml") && !versionFile().MatchString(filepath.Base(path)):
			err = cmp.Or(err, m.readConfig(path, configRoot(path), usual(path)))
		default:
			_, _ = m.project.Add(path, runner.Use{Runner: Name, Role: events.RoleData})
		}
	}
	for _, e := range s.entries {
		for _, path := range e.Files() {
			if m.parsed[path] != nil || !filepath.IsAbs(path) || m.isGlobal(path) {
				continue
			}
			for dir := filepath.Dir(path); files.Within(m.project.Root, dir) && dir != m.project.Root; dir = filepath.Dir(dir) {
				err = cmp.Or(err, m.findIn(m.folder(dir)))
			}
			err = cmp.Or(err, m.readTask(path, m.project.Root, runner.Use{Runner: Name, Referred: true}))
		}
	}
	return cmp.Or(err, m.followInherited(s))
}

// followInherited reads the files that tasks get from templates and from a monorepo's defaults.
func (m *mise) followInherited(s *overview) error {
	var err error
	project := m.describe(s)
	for _, e := range s.entries {
		directives := project.Directives(&e)
		if len(directives) == 0 {
			continue
		}
		for _, o := range m.origins {
			if o.file.FoundAt == e.Source || slices.Contains(e.ConfigSources, o.file.FoundAt) {
				err = cmp.Or(err, m.followAll(o, directives))
			}
		}
	}
	return err
}

func (m *mise) describe(s *overview) *misefile.Listing {
	project := &misefile.Listing{Entries: s.entries, Usage: s.usage, Prefix: m.prefix, Files: map[string]misefile.File{}}
	for path, config := range m.parsed {
		project.Files[path] = misefile.File{Config: config, Content: m.project.Files[path].Content}
	}
	for _, path := range m.active {
		project.Active = append(project.Active, m.parsed[path])
	}
	return project
}

func (m *mise) toListing(s *overview) runner.Listing {
	described := m.describe(s)
	tasks, needs := described.Tasks()
	for i := range tasks {
		t := &tasks[i]
		t.Argv = []string{Name, "run", "--no-timings", t.Name, "--"}
		if t.Confirm {
			t.Argv = slices.Insert(t.Argv, 2, "--yes")
		}
		needs[t.Name] = append(needs[t.Name], m.subprojectTools(t.Name)...)
	}
	found := runner.Listing{Tasks: tasks, Missing: s.missing(tasks, needs), Advice: advice}
	found.Check = func(ctx context.Context, t *runner.Trial) error { return checkTask(ctx, t, described) }
	if slices.ContainsFunc(m.active, func(path string) bool { return m.parsed[path].InfersTasks && !m.project.Files[path].Supplied }) {
		found.Warnings = []string{"the tasks that mise infers from package.json (task.auto_infer) are not offered, " +
			"since that file is source code: define those that agents need in mise's config"}
	}
	return found
}
