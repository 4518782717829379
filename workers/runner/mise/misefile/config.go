// Package misefile turns mise's listings into tasks. It also reads mise's config for the few things
// that no listing shows: the files that it refers to, confirmations and timeouts. It reads no file
// and runs nothing.
package misefile

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/runclerk/runclerk/events/lazy"
)

// A Config is what one file says and mise's listings do not.
type Config struct {
	Environment Environment
	References  []Reference
	// Unknown holds the keys, outside any task, that we do not know and that could name a file or a task.
	Unknown []string

	Monorepo    bool
	Subprojects []string          // patterns
	Vars        map[string]string // the literal ones
	Tools       []Tool
	// HasSettings is set if the file has settings, which mise ignores in safe mode.
	HasSettings bool
	// Experimental and InfersTasks are two of those settings.
	Experimental, InfersTasks bool
	// Templated is set if a listing may have to fill in a template of the file's.
	Templated bool
	// VersionFiles is set if tools' own files, such as .nvmrc, may choose versions.
	VersionFiles bool

	timeout, shell string
	tasks          map[string]*definition // a script's one task has no name
	templates      map[string]*definition
	defaults       map[string]*definition // for a monorepo's tasks of each name
}

// HasTaskDefaults reports whether the file has monorepo.task_defaults.
func (c *Config) HasTaskDefaults() bool { return len(c.defaults) > 0 }

// A Tool is a request for one version of a tool.
type Tool struct{ Name, Version string }

func (t Tool) String() string { return t.Name + "@" + t.Version }

type definition struct {
	confirm, rawArgs bool
	extends          []string
	closed           string      // why the task may not run, if we do not understand it
	directives       []Reference // those of its env and vars
	question         string      // what confirm asks
	// usesArguments is set if an argument may go somewhere other than the task's scripts.
	usesArguments bool
}

// A table is TOML whose shape varies: most of mise's keys take a string, a list or a table.
type table = map[string]any

func decode(content []byte) (table, error) {
	var t table
	err := toml.Unmarshal(bytes.TrimPrefix(content, []byte("\ufeff")), &t)
	return t, err
}

// ParseConfig reads a file such as mise.toml.
func ParseConfig(content []byte) (*Config, error) {
	t, err := decode(content)
	c := &Config{
		Monorepo:     t["monorepo_root"] == true || t["experimental_monorepo_root"] == true,
		Subprojects:  texts(at(t, "monorepo", "config_roots")),
		Vars:         map[string]string{},
		Tools:        tools(t["tools"]),
		HasSettings:  t["settings"] != nil,
		Experimental: at(t, "settings", "experimental") == true,
		InfersTasks:  len(texts(at(t, "settings", "task", "auto_infer"))) > 0,
		Templated:    templated(t),
		VersionFiles: at(t, "settings", "idiomatic_version_file_enable_tools") != nil,
		timeout:      firstText(at(t, "settings", "task", "timeout"), at(t, "settings", "task_timeout")),
		shell:        firstText(at(t, "settings", "unix_default_inline_shell_args")),
	}
	c.Environment.add(t)
	for _, vars := range each(t["vars"]) {
		for name, value := range asTable(vars) {
			if text, ok := value.(string); ok {
				c.Vars[name] = text
			}
		}
	}
	c.refer(Include, nil, texts(at(t, "task_config", "includes"))...)
	c.refer(Dotenv, nil, slices.Concat(texts(t["env_file"]), texts(t["dotenv"]))...)
	c.refer(EnvFile, nil, texts(at(t, "settings", "env_file"))...)
	c.Unknown = slices.Concat(
		c.directives(t, nil), unknownKeys("", t, configKeys),
		unknownKeys("task_config.", t["task_config"], taskConfigKeys), unknownKeys("monorepo.", t["monorepo"], monorepoKeys),
	)
	c.defaults = c.definitions(asTable(at(t, "monorepo", "task_defaults")))
	c.tasks, c.templates = c.definitions(asTable(t["tasks"])), c.definitions(asTable(t["task_templates"]))
	return c, err
}

// ParseTasks reads an included TOML file, which holds tasks alone.
func ParseTasks(content []byte) (*Config, error) {
	t, err := decode(content)
	c := &Config{Templated: templated(t)}
	c.Environment.add(t)
	c.tasks = c.definitions(t)
	return c, err
}

var (
	headerLine = lazy.Regexp(`(?m)^(?:#|//|::)\s*\[?(MISE|USAGE)\]?(.*)$`)
	headerKey  = lazy.Regexp(`^\s+[\w."'-]+\s*=`)
)

// ParseScript reads the #MISE and #USAGE comments of a file task.
func ParseScript(content []byte) *Config {
	const maxEntryBytes = 64 << 10
	task := &definition{}
	c := &Config{tasks: map[string]*definition{"": task}}
	var entry []byte // a value may go on over several lines
	var usage strings.Builder
	for _, line := range headerLine().FindAllSubmatch(bytes.TrimPrefix(content, []byte("\ufeff")), -1) {
		c.Templated = c.Templated || HasTemplate(line[2])
		if string(line[1]) != "MISE" || entry == nil && !headerKey().Match(line[2]) || len(entry) > maxEntryBytes {
			usage.WriteString(string(line[2]) + "\n")
			continue
		}
		entry = append(append(entry, line[2]...), '\n')
		if t, err := decode(entry); err == nil {
			c.define(task, t)
			c.Environment.add(t)
			entry = nil
		}
	}
	if entry != nil {
		task.close(fmt.Sprintf("runclerk cannot read its #MISE comments from %.40q on", bytes.TrimSpace(entry)))
	}
	c.Environment.addUsage(usage.String())
	if !c.usageIncludes(usage.String(), task) {
		task.close(unreadableInclude)
	}
	return c
}

func (c *Config) definitions(tasks table) map[string]*definition {
	found := map[string]*definition{}
	for _, name := range slices.Sorted(maps.Keys(tasks)) {
		// mise lists "deploy.prod" as "deploy", unless another task has that name.
		stem := strings.TrimSuffix(name, path.Ext(name))
		if stem == "" || tasks[stem] != nil {
			stem = name
		}
		found[stem] = cmp.Or(found[stem], &definition{})
		found[name] = found[stem]
		c.define(found[name], asTable(tasks[name]))
	}
	return found
}

var argumentUse = lazy.Regexp(`usage[._\[]|\{[{%][^}]*\busage\b`)

// define adds what a table says to a task's definition.
func (c *Config) define(d *definition, task table) {
	c.refer(Script, d, texts(task["file"])...)
	if !c.usageIncludes(firstText(task["usage"]), d) {
		d.close(unreadableInclude)
	}
	if unknown := slices.Concat(c.directives(task, d), unknownKeys("", task, taskKeys)); len(unknown) > 0 {
		d.close(fmt.Sprintf("it has the key %.60q, which runclerk does not know and which may name a file or a task: remove it, or upgrade runclerk", unknown[0]))
	}
	if task["daemons"] != nil && task["daemons"] != false {
		d.close("it starts daemons, which may run other tasks unseen: start them in its script instead")
	}
	own := &definition{confirm: task["confirm"] != nil, rawArgs: task["raw_args"] == true, extends: texts(task["extends"])}
	own.question = firstText(task["confirm"], at(task, "confirm", "message"))
	for key, value := range task {
		if !slices.Contains([]string{"run", "run_windows", "usage", "description", "confirm"}, key) {
			own.usesArguments = own.usesArguments || argumentUse().MatchString(fmt.Sprint(value))
		}
	}
	d.merge(own)
}

func (d *definition) close(reason string) { d.closed = cmp.Or(d.closed, reason) }

// merge adds another definition of the same task, which may be nil.
func (d *definition) merge(other *definition) {
	if other == nil {
		return
	}
	d.close(other.closed)
	d.extends = append(d.extends, other.extends...)
	d.directives = append(d.directives, other.directives...)
	d.question = cmp.Or(d.question, other.question)
	d.confirm = d.confirm || other.confirm
	d.rawArgs = d.rawArgs || other.rawArgs
	d.usesArguments = d.usesArguments || other.usesArguments
}

// tools reads a tools table, leaving out those for another system.
func tools(value any) []Tool {
	var found []Tool
	requests := asTable(value)
	here := strings.Replace(runtime.GOOS, "darwin", "macos", 1)
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		for _, request := range each(requests[name]) {
			systems := texts(at(request, "os"))
			version := firstText(request, at(request, "version"))
			if version != "" && (systems == nil || slices.ContainsFunc(systems, func(s string) bool { return strings.HasPrefix(s, here) })) {
				found = append(found, Tool{name, version})
			}
		}
	}
	return found
}

// templated passes over run scripts, which are filled in only when they run.
func templated(value any) bool {
	switch value := value.(type) {
	case string:
		return HasTemplate([]byte(value))
	case []any:
		return slices.ContainsFunc(value, templated)
	}
	for key, inner := range asTable(value) {
		if _, script := inner.(string); (key != "run" || !script) && templated(inner) {
			return true
		}
	}
	return false
}

// An RC is what a .miserc.toml says of which files are config.
type RC struct {
	Env               []string
	Names             []string // further names of config files
	Ceilings, Ignored []string // paths, as written
	// AnyEnv is set if the environments are chosen in a way that we do not follow.
	AnyEnv bool
}

// ParseRC reads a .miserc.toml.
func ParseRC(content []byte) RC {
	t, err := decode(content)
	rc := RC{
		Names:    slices.Concat(texts(t["override_config_filenames"]), texts(t["override_tool_versions_filenames"])),
		Ceilings: texts(t["ceiling_paths"]),
		Ignored:  texts(t["ignored_config_paths"]),
		AnyEnv:   err != nil || HasTemplate(content) || t["auto_env"] == true,
	}
	for _, list := range texts(t["env"]) {
		rc.Env = append(rc.Env, strings.Split(list, ",")...)
	}
	return rc
}

func asTable(value any) table {
	t, _ := value.(table)
	return t
}

func at(value any, keys ...string) any {
	for _, key := range keys {
		value = asTable(value)[key]
	}
	return value
}

// each returns a list's items, or a lone value as one.
func each(value any) []any {
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}

func texts(value any) []string {
	var found []string
	for _, item := range each(value) {
		if text, ok := item.(string); ok {
			found = append(found, text)
		}
	}
	return found
}

func firstText(values ...any) string {
	if found := texts(values); len(found) > 0 {
		return found[0]
	}
	return ""
}
