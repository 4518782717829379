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

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner/misefile"
)

// A survey is what mise says of a project. Only the tasks are essential.
type survey struct {
	entries []misefile.Entry
	usage   []byte
	configs []struct {
		Path  string
		Tools []string
	}
	tools map[string][]toolVersion
}

func (m *mise) list(ctx context.Context, program string) (listing, error) {
	const maxRounds = 3
	m.watchStore()
	m.markMonorepos(ctx, program)
	var found listing
	for range maxRounds {
		m.trustFiles(&m.base)
		call := m.call(func(f *file) bool { return f.runner == "mise" }, program)
		call = call.with(call.Argv, safeMode)
		if m.anyConfig((*misefile.Config).HasTaskDefaults) && m.anyConfig(func(c *misefile.Config) bool { return c.Experimental }) {
			// Safe mode ignores the project's settings, and so would hide what the defaults add to a task.
			call.Env["MISE_EXPERIMENTAL"] = "1"
		}
		if err := m.checkKeys(ctx, call); err != nil {
			return listing{}, err
		}
		s, err := m.survey(ctx, m.Host, call)
		if _, failed := errors.AsType[*ExitError](err); failed && m.partial {
			s, err = m.survey(ctx, m.Host, defused(call))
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

var errUnknownKey = errors.New("which runclerk does not know and which may name a file or a task")

// checkKeys fails for a key outside any task that we do not know, unless mise says that it ignores it.
func (m *mise) checkKeys(ctx context.Context, call Call) error {
	warnings, asked := "", false
	for _, o := range m.origins {
		for _, key := range m.parsed[o.file.path].Unknown {
			if o.claim.supplied {
				continue // The user's own config is not the project's to vouch for.
			}
			if !asked {
				argv := []string{"/bin/sh", "-c", `"$0" tasks ls --all 2>&1 >/dev/null; exit 0`, call.Argv[0]}
				out, err := m.exec(ctx, defused(call).with(argv, offline).with(argv, wire.Env{"MISE_LOG_LEVEL": "warn", "MISE_QUIET": "false"}))
				if err != nil {
					return err
				}
				warnings, asked = string(out), true
			}
			if !misefile.Ignores(warnings, strings.TrimPrefix(o.file.path, m.home), key) {
				return fmt.Errorf("%s has the key %.60q, %w: remove it, move it under [_], or upgrade runclerk", o.file.Path, key, errUnknownKey)
			}
		}
	}
	return nil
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
	var wg panics.WaitGroup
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
	return s, m.addUnresolved(ctx, host, call, s)
}

// catchUp adds the files that mise says it read and that we did not foresee: its list of names
// grows, and it can search a monorepo by itself.
func (m *mise) catchUp(s *survey) error {
	var err error
	for _, config := range s.configs {
		switch path := config.Path; {
		case m.files[path] != nil || m.isGlobal(path):
		case strings.HasSuffix(path, ".toml") && !versionFile.MatchString(filepath.Base(path)):
			err = cmp.Or(err, m.readConfig(path, configRoot(path), usual(path)))
		default:
			_, _ = m.add(path, claim{runner: "mise", role: events.RoleData})
		}
	}
	for _, e := range s.entries {
		for _, path := range e.Files() {
			if m.parsed[path] != nil || !filepath.IsAbs(path) || m.isGlobal(path) {
				continue
			}
			for dir := filepath.Dir(path); files.Within(m.Root, dir) && dir != m.Root; dir = filepath.Dir(dir) {
				err = cmp.Or(err, m.findIn(m.folder(dir)))
			}
			err = cmp.Or(err, m.readTask(path, m.Root, claim{runner: "mise", referred: true}))
		}
	}
	return cmp.Or(err, m.followInherited(s))
}

// followInherited reads the files that tasks get from templates and from a monorepo's defaults.
func (m *mise) followInherited(s *survey) error {
	var err error
	project := m.describe(s)
	for _, e := range s.entries {
		directives := project.Directives(&e)
		if len(directives) == 0 {
			continue
		}
		for _, o := range m.origins {
			if o.file.path == e.Source || slices.Contains(e.ConfigSources, o.file.path) {
				err = cmp.Or(err, m.followAll(o, directives))
			}
		}
	}
	return err
}

func (m *mise) describe(s *survey) *misefile.Project {
	project := &misefile.Project{Entries: s.entries, Usage: s.usage, Prefix: m.prefix, Files: map[string]misefile.File{}}
	for path, config := range m.parsed {
		project.Files[path] = misefile.File{Config: config, Content: m.files[path].Content}
	}
	for _, path := range m.active {
		project.Active = append(project.Active, m.parsed[path])
	}
	return project
}

func (m *mise) listing(s *survey) listing {
	described := m.describe(s)
	tasks, needs := described.Tasks()
	for i := range tasks {
		t := &tasks[i]
		t.Argv = []string{"mise", "run", "--no-timings", t.Name, "--"}
		if t.Confirm {
			t.Argv = slices.Insert(t.Argv, 2, "--yes")
		}
		needs[t.Name] = append(needs[t.Name], m.subprojectTools(t.Name)...)
	}
	found := listing{tasks: tasks, missing: s.missing(tasks, needs), advice: miseAdvice}
	found.check = func(ctx context.Context, t *trial) error { return checkMiseTask(ctx, t, described) }
	if slices.ContainsFunc(m.active, func(path string) bool { return m.parsed[path].InfersTasks && !m.files[path].supplied }) {
		found.warnings = []string{"the tasks that mise infers from package.json (task.auto_infer) are not offered, " +
			"since that file is source code: define those that agents need in mise's config"}
	}
	return found
}
