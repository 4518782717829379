package runner

import (
	"regexp"
	"slices"

	"github.com/runclerk/runclerk/events"
)

// steers matches a dotenv file, in any of its formats, that sets a variable which chooses what a
// runner or a shell executes. Such a file defines tasks as much as a justfile does.
var steers = regexp.MustCompile(`(?:^|[^\w$])(?:_*MISE_\w+|JUST_\w+|LD_\w+|BASH_\w+|SHELLOPTS|PATH|CI)["']?\s*[=:]`)

// dotenvRole returns the role of a file that a runner loads variables from.
func dotenvRole(content []byte) events.Role {
	if steers.Match(content) {
		return events.RoleOverride
	}
	return events.RoleData
}

// pastesContent matches a template's reading of a content variable: just's env() and its kin, and
// mise's env and get_env(). A shell's own "$NAME" does not match, and stays text.
var pastesContent = regexp.MustCompile(`env\w*\s*(?:\.|[(\[]\s*(?:name\s*=\s*)?x?["']+)TASK_MCP_CONTENT_(\w+)`)

// pastedContent returns the content keys that a runner's templates may paste into a script.
func (p *project) pastedContent(runner string) (keys []string) {
	for _, f := range p.files {
		if f.runner == runner && f.Role != events.RoleData {
			for _, match := range pastesContent.FindAllSubmatch(f.Content, -1) {
				keys = append(keys, string(match[1]))
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
