// Package misefile turns mise's listings into tasks. It also reads mise's config for the few things
// that no listing shows: the files that it refers to, confirmations and timeouts. It reads no file
// and runs nothing.
package misefile

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// A Config is what one file says and mise's listings do not. Paths are as written.
type Config struct {
	Includes []string // files and folders of tasks
	Sourced  []string // scripts that set variables
	Scripts  []string // the files of tasks
	Dotenv   []string

	Monorepo    bool
	Subprojects []string          // patterns
	Vars        map[string]string // the literal ones
	Tools       []Tool
	// HasSettings is set if the file has settings, which mise ignores in safe mode.
	HasSettings bool
	// Templated is set if a listing may have to fill in a template of the file's.
	Templated bool
	// VersionFiles is set if tools' own files, such as .nvmrc, may choose versions.
	VersionFiles bool

	timeout, shell string
	tasks          map[string]definition // a script's one task has no name
	templates      map[string]definition
}

// A Tool is a request for one version of a tool.
type Tool struct{ Name, Version string }

func (t Tool) String() string { return t.Name + "@" + t.Version }

type definition struct {
	confirm, rawArgs bool
	extends          string
	question         string // what confirm asks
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
		Includes:     texts(at(t, "task_config", "includes")),
		Dotenv:       slices.Concat(texts(t["env_file"]), texts(t["dotenv"]), texts(at(t, "settings", "env_file"))),
		Monorepo:     t["monorepo_root"] == true || t["experimental_monorepo_root"] == true,
		Subprojects:  texts(at(t, "monorepo", "config_roots")),
		Vars:         map[string]string{},
		Tools:        tools(t["tools"]),
		HasSettings:  t["settings"] != nil,
		Templated:    templated(t),
		VersionFiles: at(t, "settings", "idiomatic_version_file_enable_tools") != nil,
		timeout:      firstText(at(t, "settings", "task", "timeout"), at(t, "settings", "task_timeout")),
		shell:        firstText(at(t, "settings", "unix_default_inline_shell_args")),
	}
	for _, vars := range each(t["vars"]) {
		for name, value := range asTable(vars) {
			if text, ok := value.(string); ok {
				c.Vars[name] = text
			}
		}
	}
	c.directives(t)
	c.tasks, c.templates = c.definitions(asTable(t["tasks"])), c.definitions(asTable(t["task_templates"]))
	return c, err
}

// ParseTasks reads an included TOML file, which holds tasks alone.
func ParseTasks(content []byte) (*Config, error) {
	t, err := decode(content)
	c := &Config{Templated: templated(t)}
	c.tasks = c.definitions(t)
	return c, err
}

var (
	headerLine = regexp.MustCompile(`(?m)^(?:#|//|::)\s*\[?(MISE|USAGE)\]?(.*)$`)
	headerKey  = regexp.MustCompile(`^\s*[\w."'-]+\s*=`)
)

// ParseScript reads the #MISE comments of a file task.
func ParseScript(content []byte) *Config {
	const maxEntryBytes = 64 << 10
	c := &Config{}
	var task definition
	var entry []byte // a value may go on over several lines
	for _, line := range headerLine.FindAllSubmatch(content, -1) {
		c.Templated = c.Templated || HasTemplate(line[2])
		if string(line[1]) != "MISE" || entry == nil && !headerKey.Match(line[2]) || len(entry) > maxEntryBytes {
			continue
		}
		entry = append(append(entry, line[2]...), '\n')
		if t, err := decode(entry); err == nil {
			task, entry = task.with(c.definition(t)), nil
		}
	}
	c.tasks = map[string]definition{"": task}
	return c
}

func (c *Config) definitions(tasks table) map[string]definition {
	found := map[string]definition{}
	for _, name := range slices.Sorted(maps.Keys(tasks)) {
		found[name] = c.definition(asTable(tasks[name]))
	}
	return found
}

var argumentUse = regexp.MustCompile(`usage[._\[]|\{[{%][^}]*\busage\b`)

func (c *Config) definition(task table) definition {
	c.directives(task)
	c.Scripts = append(c.Scripts, texts(task["file"])...)
	d := definition{confirm: task["confirm"] != nil, rawArgs: task["raw_args"] == true, extends: firstText(task["extends"])}
	d.question = firstText(task["confirm"], at(task, "confirm", "message"))
	for key, value := range task {
		if !slices.Contains([]string{"run", "run_windows", "usage", "description", "confirm"}, key) {
			d.usesArguments = d.usesArguments || argumentUse.MatchString(fmt.Sprint(value))
		}
	}
	return d
}

func (d definition) with(other definition) definition {
	if other.extends != "" {
		d.extends = other.extends
	}
	d.question = cmp.Or(d.question, other.question)
	d.confirm = d.confirm || other.confirm
	d.rawArgs = d.rawArgs || other.rawArgs
	d.usesArguments = d.usesArguments || other.usesArguments
	return d
}

// directives finds _.source and _.file in the env and vars of a config or a task.
func (c *Config) directives(t table) {
	for _, section := range slices.Concat(each(t["env"]), each(t["vars"])) {
		for _, key := range []string{"_", "mise"} {
			c.Sourced = append(c.Sourced, directivePaths(at(section, key, "source"))...)
			c.Dotenv = append(c.Dotenv, directivePaths(at(section, key, "file"))...)
		}
	}
}

func directivePaths(value any) []string {
	var paths []string
	for _, item := range each(value) {
		paths = slices.Concat(paths, texts(item))
		for _, key := range []string{"path", "paths", "value", "values"} {
			paths = append(paths, texts(at(item, key))...)
		}
	}
	return paths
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
