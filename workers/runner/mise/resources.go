package mise

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/workers/redact"
	"github.com/runclerk/runclerk/workers/runner"
)

// Tools returns the active tools, and with includeInactive the other installed versions too.
// With no network, a tool that is not installed has the version that was requested for it, and
// no path if that is "latest" or a prefix.
func Tools(ctx context.Context, host runner.Host, cfg *runner.Config, safe, includeInactive bool) (wire.MiseTools, error) {
	a, err := newAsker(host, cfg, safe)
	if err != nil {
		return nil, err
	}
	view := wire.ViewTools
	if includeInactive {
		view = wire.ViewAllTools
	}
	var tools wire.MiseTools
	var configs []struct{ Tools []string }
	if err := together(
		func() error { return a.resource(ctx, &tools, view) },
		func() error { return a.json(ctx, &configs, "config", "ls", "--json") },
	); err != nil {
		return nil, err
	}
	// mise's listings leave out a tool whose version, such as "latest", takes the network to resolve.
	for _, config := range configs {
		for _, name := range config.Tools {
			if slices.ContainsFunc(tools[name], func(v wire.MiseVersion) bool { return v.Active }) {
				continue
			}
			about, err := a.about(ctx, name)
			if err != nil && !wire.Is(err, wire.InvalidConfig) {
				return nil, err
			}
			if len(about.Active) > 0 {
				continue // It is listed under another of its names.
			}
			for _, version := range about.Requested {
				tools[name] = append(tools[name], wire.MiseVersion{Version: version, RequestedVersion: version, Active: true, Source: about.Source})
			}
		}
	}
	return tools, nil
}

// A toolInfo is what `mise tool --json` prints.
type toolInfo struct {
	Backend   string
	Requested []string        `json:"requested_versions"`
	Active    []string        `json:"active_versions"` // one for each requested, or none
	Source    wire.MiseSource `json:"config_source"`
	Options   map[string]any  `json:"tool_options"` // each backend has its own
}

func (a asker) about(ctx context.Context, name string) (info toolInfo, err error) {
	err = a.json(ctx, &info, "tool", "--json", name)
	return info, err
}

// Config returns the config files in force, and the project's root as mise sees it.
func Config(ctx context.Context, host runner.Host, cfg *runner.Config, safe bool) (config wire.MiseConfig, err error) {
	a, err := newAsker(host, cfg, safe)
	if err == nil {
		err = a.resource(ctx, &config, wire.ViewConfig)
	}
	return config, err
}

// Env returns the variables that the config sets. Those that mise marks secret and those named in
// secrets are masked, also where another value holds theirs.
func Env(ctx context.Context, host runner.Host, cfg *runner.Config, safe bool, secrets ...string) (wire.Env, error) {
	a, err := newAsker(host, cfg, safe)
	if err != nil {
		return nil, err
	}
	env, _, err := a.maskedEnv(ctx, secrets)
	return env, err
}

// maskedEnv also returns the values that it masked.
func (a asker) maskedEnv(ctx context.Context, secrets []string) (env wire.Env, values []string, err error) {
	var marked wire.Env
	if err := together(
		func() error { return a.resource(ctx, &env, wire.ViewEnv) },
		func() error { return a.json(ctx, &marked, "env", "--json", "--redacted") },
	); err != nil {
		return nil, nil, err
	}
	// The two runs may disagree on a value that a command makes.
	secrets, values = slices.AppendSeq(slices.Clone(secrets), maps.Keys(marked)), slices.Collect(maps.Values(marked))
	for _, name := range secrets {
		values = append(values, env[name])
	}
	for name, value := range env {
		if slices.Contains(secrets, name) {
			env[name] = redact.Mask
		} else {
			env[name] = redact.String(value, values)
		}
	}
	return env, values, nil
}

// Tasks returns every task, hidden ones and those of a monorepo's subprojects included. The values
// that [Env] masks are masked here too, where a template has put them.
func Tasks(ctx context.Context, host runner.Host, cfg *runner.Config, safe bool, secrets ...string) ([]wire.MiseTask, error) {
	a, err := newAsker(host, cfg, safe)
	if err != nil {
		return nil, err
	}
	var (
		listed []listedTask
		// The listing resolves each dir. The resource has it as given, but lacks subprojects.
		given []struct {
			Name string
			Dir  *string
		}
		values []string
	)
	if err := together(
		func() error { return a.json(ctx, &listed, "tasks", "ls", "--json", "--all", "--hidden") },
		func() error { return a.resource(ctx, &given, wire.ViewTasks) },
		func() (err error) { _, values, err = a.maskedEnv(ctx, secrets); return err },
	); err != nil {
		return nil, err
	}
	dirs := map[string]*string{}
	for _, t := range given {
		dirs[t.Name] = t.Dir
	}
	tasks := make([]wire.MiseTask, len(listed))
	for i, l := range listed {
		t := l.MiseTask
		t.Depends, t.DependsPost, t.WaitFor = names(l.Depends), names(l.DependsPost), names(l.WaitFor)
		if dir, ok := dirs[t.Name]; ok {
			t.Dir = dir
		}
		maskTask(&t, values)
		tasks[i] = t
	}
	return tasks, nil
}

// maskTask masks the fields in which mise fills in templates.
func maskTask(t *wire.MiseTask, values []string) {
	if len(values) == 0 {
		return
	}
	for _, text := range []*string{&t.Description, &t.Usage, t.Dir, t.Shell} {
		if text != nil {
			*text = redact.String(*text, values)
		}
	}
	var outputs []string
	isList := json.Unmarshal(t.Outputs, &outputs) == nil
	for _, list := range [][]string{t.Env, t.Sources, outputs} {
		for i := range list {
			list[i] = redact.String(list[i], values)
		}
	}
	if isList {
		t.Outputs, _ = json.Marshal(outputs) // Strings always marshal.
	}
}

// A listedTask is an element of `mise tasks ls --json`.
type listedTask struct {
	wire.MiseTask
	Depends     []dependency `json:"depends"`
	DependsPost []dependency `json:"depends_post"`
	WaitFor     []dependency `json:"wait_for"`
}

// A dependency is listed as a name, as an array of a name and arguments, or as an object.
type dependency struct{ Task string }

func (d *dependency) UnmarshalJSON(text []byte) error {
	switch text[0] {
	case '"':
		return json.Unmarshal(text, &d.Task)
	case '[':
		return json.Unmarshal(text, &[1]*string{&d.Task})
	}
	return json.Unmarshal(text, (*struct{ Task string })(d))
}

func names(dependencies []dependency) []string {
	list := make([]string, len(dependencies))
	for i, d := range dependencies {
		list[i] = d.Task
	}
	return list
}

// together runs questions side by side, and returns the error of the earliest that failed.
func together(questions ...func() error) error {
	errs := make([]error, len(questions))
	var wg panics.WaitGroup
	for i, question := range questions {
		wg.Go(func() { errs[i] = question() })
	}
	wg.Wait()
	return cmp.Or(errs...)
}
