package entrypoints

import (
	"encoding/json"
	"io/fs"
	"maps"
	"slices"
	"strings"
)

// lifecycleScripts are run by the package manager itself.
var lifecycleScripts = []string{
	"install", "preinstall", "postinstall", "prepare", "preprepare", "postprepare", "prepack", "postpack", "dependencies",
	"publish", "prepublish", "prepublishOnly", "postpublish", "version", "preversion", "postversion",
}

func packageScripts(project fs.FS) (entries []Entry, err error) {
	name, text, err := readFirst(project, "package.json")
	if name == "" || err != nil {
		return nil, err
	}
	var manifest struct {
		PackageManager string
		Scripts        map[string]json.RawMessage // People keep comments here, as lists too.
	}
	if err := json.Unmarshal([]byte(text), &manifest); err != nil {
		return nil, unreadable(name, err)
	}
	manager := packageManager(project, manifest.PackageManager)
	isHook := func(script, prefix string) bool {
		main, found := strings.CutPrefix(script, prefix)
		return found && manifest.Scripts[main] != nil
	}
	for _, script := range slices.Sorted(maps.Keys(manifest.Scripts)) {
		var body string
		if json.Unmarshal(manifest.Scripts[script], &body) != nil || slices.Contains(lifecycleScripts, script) || isHook(script, "pre") || isHook(script, "post") {
			continue
		}
		entry := Entry{Name: script, Tool: manager, Run: []string{manager, "run", script}, Description: body, TakesArgs: true}
		if manager == "npm" { // It would take flags for its own. The others pass them on, and some would pass this too.
			entry.Run = append(entry.Run, "--")
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// packageManager returns the one that package.json declares, or else the one whose files are there.
func packageManager(project fs.FS, declared string) string {
	name, _, _ := strings.Cut(declared, "@")
	switch {
	case slices.Contains([]string{"npm", "pnpm", "yarn", "bun"}, name):
		return name
	case has(project, "pnpm-lock.yaml", "pnpm-workspace.yaml"):
		return "pnpm"
	case has(project, "yarn.lock"):
		return "yarn"
	case has(project, "bun.lock", "bun.lockb"):
		return "bun"
	}
	return "npm"
}
