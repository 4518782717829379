package setup

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/policy"
)

// RegistriesGrant is the line of runclerk.toml that lets tasks download their dependencies.
const RegistriesGrant = `network = ["registries"]` + "\n"

var (
	manifests      = []string{"go.mod", "package.json", "Cargo.toml", "pyproject.toml", "requirements.txt"}
	defaultsHeader = lazy.Regexp(`(?m)^[ \t]*\[[ \t]*defaults[ \t]*\].*\n?`)
)

// FindManifest returns the name of a file in which a project lists dependencies to download.
func FindManifest(root string) (name string, found bool) {
	for _, name := range manifests {
		if _, err := os.Stat(filepath.Join(root, name)); err == nil {
			return name, true
		}
	}
	return "", false
}

// GrantRegistries adds [RegistriesGrant] to a project's defaults, and keeps the rest of the file.
func GrantRegistries(root string) error {
	return editText(filepath.Join(root, wire.PolicyFile), 0o644, func(text string) (string, error) {
		text = withDefault(text, RegistriesGrant)
		if _, err := policy.ParseFile([]byte(text)); err != nil {
			return "", fmt.Errorf("%s sets its defaults without a [defaults] header, so add this to them yourself: %s", wire.PolicyFile, RegistriesGrant)
		}
		return text, nil
	})
}

func withDefault(text, line string) string {
	if at := defaultsHeader().FindStringIndex(text); at != nil {
		return display.EndLine(text[:at[1]]) + line + text[at[1]:]
	}
	if text != "" {
		text = display.EndLine(text) + "\n"
	}
	return text + "[defaults]\n" + line
}
