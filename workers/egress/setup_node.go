package egress

import (
	"cmp"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/workers/files"
)

var (
	npmrcRegistry  = lazy.Regexp(`(?m)^[ \t]*["']?((?:@[^\s:="']+:)?registry)["']?[ \t]*=[ \t]*["']?([^\s"']+)`)
	npmrcPrefix    = lazy.Regexp(`(?m)^[ \t]*prefix[ \t]*=[ \t]*["']?([^\n"']+)`)
	yarnrcRegistry = lazy.Regexp(`(?m)^"?((?:@[^\s:"]+:)?registry)"?[ \t]+"?([^\s"]+)`)
)

// keepMatches returns a line in a format for each key that a pattern finds. The last value of a key wins.
func keepMatches(q *query, text string, pattern *regexp.Regexp, format string) string {
	values := map[string]string{}
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		values[match[1]] = match[2]
	}
	var kept strings.Builder
	for _, key := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(&kept, format, key, cleanURLs(q, values[key]))
	}
	return kept.String()
}

// cleanNpmrc takes npm's format, which pnpm, yarn 1, bun and mise read too.
func cleanNpmrc(q *query, text string) (string, error) {
	return keepMatches(q, text, npmrcRegistry(), "%s=%s\n"), nil
}

// cleanNpmrcWithGlobal adds what `npm config set --global` has set, which the user's file outranks.
func cleanNpmrcWithGlobal(q *query, text string) (string, error) {
	global, _ := q.readText(npmGlobalFile(q, text)) // npm too goes on without it.
	return cleanNpmrc(q, global+"\n"+text)
}

// npmGlobalFile returns the path of npm's global settings, for a user with this .npmrc, or "".
func npmGlobalFile(q *query, npmrc string) string {
	if file := cmp.Or(q.env["npm_config_globalconfig"], q.env["NPM_CONFIG_GLOBALCONFIG"]); file != "" {
		return file
	}
	if prefix := cmp.Or(q.env["npm_config_prefix"], q.env["NPM_CONFIG_PREFIX"]); prefix != "" {
		return filepath.Join(prefix, "etc/npmrc")
	}
	if match := npmrcPrefix().FindStringSubmatch(npmrc); match != nil {
		prefix := strings.NewReplacer("${HOME}", q.env["HOME"], "~/", q.env["HOME"]+"/").Replace(strings.TrimSpace(match[1]))
		return filepath.Join(prefix, "etc/npmrc")
	}
	for _, dir := range filepath.SplitList(q.env["PATH"]) {
		if node, err := exec.LookPath(filepath.Join(dir, "node")); err == nil {
			return filepath.Join(files.Real(node), "../../etc/npmrc")
		}
	}
	return ""
}

// cleanYarnrc takes the file of yarn 1.
func cleanYarnrc(q *query, text string) (string, error) {
	return keepMatches(q, text, yarnrcRegistry(), "%q %q\n"), nil
}

// cleanYarnYAML takes the file of yarn 2 and later.
func cleanYarnYAML(q *query, text string) (string, error) {
	type scope struct {
		Server string `yaml:"npmRegistryServer,omitempty"`
	}
	var config struct {
		Server    string           `yaml:"npmRegistryServer,omitempty"`
		Scopes    map[string]scope `yaml:"npmScopes,omitempty"`
		PlainHTTP yaml.Node        `yaml:"unsafeHttpWhitelist,omitempty"`
	}
	if err := yaml.Unmarshal([]byte(text), &config); err != nil || config.Server == "" && len(config.Scopes) == 0 {
		return "", err
	}
	config.Server = cleanURLs(q, config.Server)
	for name, s := range config.Scopes {
		config.Scopes[name] = scope{cleanURLs(q, s.Server)}
	}
	kept, err := yaml.Marshal(config)
	return string(kept), err
}

func cleanBunfig(q *query, text string) (string, error) {
	// A registry is a URL, or a table with a URL and credentials.
	var config struct {
		Install struct {
			Registry any            `toml:"registry,omitempty"`
			Scopes   map[string]any `toml:"scopes,omitempty"`
		} `toml:"install,omitempty"`
	}
	if err := toml.Unmarshal([]byte(text), &config); err != nil {
		return "", err
	}
	address := func(registry any) string {
		table, _ := registry.(map[string]any)
		inTable, _ := table["url"].(string)
		plain, _ := registry.(string)
		return cleanURLs(q, cmp.Or(plain, inTable))
	}
	if config.Install.Registry != nil {
		config.Install.Registry = address(config.Install.Registry)
	}
	for name, registry := range config.Install.Scopes {
		config.Install.Scopes[name] = address(registry)
	}
	return tomlText(config)
}

func tomlText(config any) (string, error) {
	text, err := toml.Marshal(config)
	return string(text), err
}
