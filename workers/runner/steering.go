package runner

import (
	"regexp"
	"slices"

	"github.com/runclerk/runclerk/events"
)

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
