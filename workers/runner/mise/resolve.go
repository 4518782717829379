package mise

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner"
)

const maxRequestBytes = 512

var (
	// toolPattern is a name, or a backend and a package. It has no room for a flag, an option in
	// brackets, a URL or a path.
	toolPattern    = lazy.Regexp(`^\w[\w.+-]*(:@?\w[\w.+-]*(/\w[\w.+-]*)*)?$`)
	versionPattern = lazy.Regexp(`^(lts/)?\w[\w.+-]*$`)
	// notVersions look like versions, and mean a source to build or a program that is not mise's.
	notVersions = lazy.Regexp(`^(system$|(ref|tag|branch|rev|path)-)`)
)

// Resolve checks a request to install, and picks the version: the one given, in either field,
// else the configured one, else latest. It needs a trusted config, and no network.
// What the config itself asks for may take any form; anything else must be a plain name and version.
func Resolve(ctx context.Context, host runner.Host, cfg *runner.Config, tool, version string) (wire.Tool, error) {
	if len(tool)+len(version) > maxRequestBytes {
		return wire.Tool{}, wire.Errorf(wire.InvalidTool, "a tool and its version may have at most %d bytes", maxRequestBytes)
	}
	if strings.ContainsAny(tool+version, "[]") {
		return wire.Tool{}, wire.Errorf(wire.InvalidTool, "%q has tool options, which can run commands: put them under [tools] in mise.toml, and install it by its name", tool+version)
	}
	configured, err := configuredVersions(ctx, host, cfg)
	if err != nil {
		return wire.Tool{}, err
	}
	t := wire.Tool{Name: tool}
	if configured[tool] == nil {
		t = splitRequest(tool)
	}
	if version != "" && t.Version != "" && version != t.Version {
		return wire.Tool{}, wire.Errorf(wire.InvalidTool, "%q and %q name two versions: give one", tool, version)
	}
	versions := configured[t.Name]
	t.Version, t.Known = cmp.Or(version, t.Version, cmp.Or(versions...), "latest"), len(versions) > 0
	switch {
	case !t.Known && !toolPattern().MatchString(t.Name):
		return wire.Tool{}, wire.Errorf(wire.InvalidTool, `%q is not the name of a tool, such as "node" or "npm:prettier"`, t.Name)
	case t.Version == "system" || strings.HasPrefix(t.Version, "path:"):
		return wire.Tool{}, wire.Errorf(wire.InvalidTool, "%s@%s is not something that mise installs: give a version", t.Name, t.Version)
	case !slices.Contains(versions, t.Version) && !isVersion(t.Version):
		return wire.Tool{}, wire.Errorf(wire.InvalidTool, `%q is not a version, such as "22", "1.2.3" or "latest"; other forms belong under [tools] in mise.toml`, t.Version)
	case !t.Known && !strings.Contains(t.Name, ":"):
		t.Known, err = inRegistry(ctx, host, cfg, t.Name)
	}
	return t, err
}

func isVersion(text string) bool {
	return versionPattern().MatchString(text) && !notVersions().MatchString(text)
}

// splitRequest splits NAME@VERSION. The @ that begins an npm scope belongs to the name.
func splitRequest(request string) wire.Tool {
	at := strings.LastIndexByte(request, '@')
	if at <= 0 || request[at-1] == ':' {
		return wire.Tool{Name: request}
	}
	return wire.Tool{Name: request[:at], Version: request[at+1:]}
}

// configuredVersions returns what is requested of each tool: by the config, and then by tasks.
func configuredVersions(ctx context.Context, host runner.Host, cfg *runner.Config) (map[string][]string, error) {
	tools, err := Tools(ctx, host, cfg, false, false)
	if err != nil {
		return nil, err
	}
	configured := map[string][]string{}
	for name, versions := range tools {
		for _, v := range versions {
			configured[name] = append(configured[name], v.RequestedVersion)
		}
	}
	for _, task := range cfg.Catalog.Tasks {
		for _, request := range cfg.Missing(task.Runner, task.Name) {
			if t := splitRequest(request); !slices.Contains(configured[t.Name], t.Version) {
				configured[t.Name] = append(configured[t.Name], t.Version)
			}
		}
	}
	return configured, nil
}

func inRegistry(ctx context.Context, host runner.Host, cfg *runner.Config, name string) (bool, error) {
	a, err := newAsker(host, cfg, true)
	if err != nil {
		return false, err
	}
	a.call.Env["MISE_NO_CONFIG"] = "1"
	_, err = a.exec(ctx, a.call.WithArgs("registry", name))
	if wire.Is(err, wire.InvalidConfig) {
		return false, nil
	}
	return err == nil, err
}
