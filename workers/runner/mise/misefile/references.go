package misefile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
)

// A Kind says what mise does with something that config refers to.
type Kind int

// The kinds of reference.
const (
	Include   Kind = iota // a file or folder of tasks
	Script                // the file of a task
	UsageSpec             // a file that a usage spec includes
	Source                // a script that sets variables
	Dotenv                // a file of variables
	EnvFile               // a dotenv file's name, looked for in the working folder and above it
	EnvPlugin             // a plugin that sets variables, by name
)

// A Reference is a file or a pattern as the config has it, templates included.
type Reference struct {
	Kind Kind
	Path string
	task *definition // set if only this task needs the file
}

// CloseTask closes the task that needs the reference. It reports false if all tasks need it.
func (r Reference) CloseTask(reason string) bool {
	if r.task != nil {
		r.task.close(reason)
	}
	return r.task != nil
}

func (c *Config) refer(kind Kind, task *definition, paths ...string) {
	for _, path := range paths {
		c.References = append(c.References, Reference{kind, path, task})
	}
}

// directives reads the "_" tables in the env and vars of a config, or of a task if one is given.
// It returns the keys in them that we do not know.
func (c *Config) directives(t table, task *definition) (unknown []string) {
	start := len(c.References)
	for _, name := range []string{"env", "vars"} {
		owner := task
		if name == "vars" {
			owner = nil // mise works out every task's vars whichever task it runs
		}
		for _, section := range each(t[name]) {
			for _, spelling := range []string{"_", "mise"} {
				for _, key := range c.directiveTable(asTable(at(section, spelling)), owner) {
					unknown = append(unknown, name+"._."+key)
				}
			}
		}
	}
	if task != nil {
		task.directives = append(task.directives, c.References[start:]...)
	}
	return unknown
}

func (c *Config) directiveTable(directives table, task *definition) (unknown []string) {
	kinds := map[string]Kind{"source": Source, "file": Dotenv}
	for _, name := range slices.Sorted(maps.Keys(directives)) {
		kind, namesFiles := kinds[name]
		if !namesFiles {
			if name != "path" && name != "python" { // these only choose among programs
				c.refer(EnvPlugin, task, name)
			}
			continue
		}
		for _, item := range each(directives[name]) {
			c.refer(kind, task, texts(item)...)
			for _, key := range directivePathKeys {
				c.refer(kind, task, texts(at(item, key))...)
			}
			unknown = append(unknown, unknownKeys(name+".", item, directiveKeys)...)
		}
	}
	return unknown
}

var (
	usageInclude     = lazy.Regexp(`\binclude\b[\s\\"]*file\b`)
	usageIncludePath = lazy.Regexp(`^"?\s*=\s*(?:"([^"\\\n]+)"|#"([^"\n]+)"#|([^\s"#;{}\\]+)(?:[\s;}]|$))`)
	usageVariables   = strings.NewReplacer(
		"$MISE_CONFIG_ROOT/", "{{config_root}}/", "${MISE_CONFIG_ROOT}/", "{{config_root}}/",
		"$MISE_PROJECT_ROOT/", "{{config_root}}/", "${MISE_PROJECT_ROOT}/", "{{config_root}}/",
		"$MISE_TASK_DIR/", "./", "${MISE_TASK_DIR}/", "./",
	)
)

// usageIncludes finds the files that a usage spec includes. They declare parameters, so they
// define the task. It reports whether it could read each path.
func (c *Config) usageIncludes(spec string, task *definition) bool {
	for _, span := range usageInclude().FindAllStringIndex(spec, -1) {
		match := usageIncludePath().FindStringSubmatch(spec[span[1]:])
		if match == nil {
			if strings.HasPrefix(strings.TrimLeft(spec[span[1]:], "\" \t\r\n\\"), "=") {
				return false
			}
			continue // the two words are part of a help text
		}
		path := usageVariables.Replace(cmp.Or(match[1:]...))
		if strings.Contains(path, "$") {
			return false
		}
		c.refer(UsageSpec, task, path)
	}
	return true
}

const unreadableInclude = "its usage spec includes a file by a path that runclerk cannot work out: write the path out"

// ParseUsage reads a file that a usage spec includes. It reports whether it could read the path of
// each file that this one includes in turn.
func ParseUsage(content []byte) (*Config, bool) {
	c := &Config{}
	c.Environment.addUsage(string(content))
	return c, c.usageIncludes(string(content), nil)
}

// AsPattern turns each template in a path into "*". It fails if that would match any file at all,
// or a file in any folder.
func AsPattern(path string) (string, bool) {
	pattern := repeatedStars().ReplaceAllString(templateTag().ReplaceAllString(path, "*"), "*")
	name := pattern[strings.LastIndexByte(pattern, '/')+1:]
	return pattern, name != "*" && !strings.HasPrefix(pattern, "*/") && !strings.Contains(path, "{%") && !HasTemplate([]byte(pattern))
}

var repeatedStars = lazy.Regexp(`\*\*+`)
