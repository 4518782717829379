package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
)

const (
	contentKeyPattern = `[A-Za-z][A-Za-z0-9_]*`
	// maxVariableBytes is Linux's limit for one NAME=value string, with its final NUL.
	maxVariableBytes = 128 << 10
	// maxContentBytes leaves half of Linux's usual 2 MiB for the arguments and the other variables.
	maxContentBytes = 1 << 20
)

var contentKey = lazy.Regexp(`^` + contentKeyPattern + `$`)

// CheckContent returns the sorted keys, or an error if an entry cannot reach a task unchanged.
func CheckContent(content map[string]string) ([]string, error) {
	keys := slices.Sorted(maps.Keys(content))
	seen, total := map[string]string{}, 0
	for _, key := range keys {
		name := wire.ContentPrefix + strings.ToUpper(key)
		size := len(name) + len("=") + len(content[key]) + len("\x00")
		total += size
		switch {
		case !contentKey().MatchString(key):
			return nil, wire.Errorf(wire.InvalidContentKey, "the content key %.100q must match %s", key, contentKeyPattern)
		case seen[name] != "":
			return nil, wire.Errorf(wire.InvalidContentKey, "the content keys %q and %q would both become %s: rename one", seen[name], key, name)
		case strings.ContainsRune(content[key], 0):
			return nil, wire.Errorf(wire.InvalidContent, "the content of %q has a NUL, which no environment variable can hold: put it in a file instead", key)
		case size > maxVariableBytes:
			return nil, wire.Errorf(wire.InvalidContent, "the content of %.100q is %d bytes, and Linux allows 128 KiB for one variable with its name: put it in a file instead", key, len(content[key]))
		case total > maxContentBytes:
			return nil, wire.Errorf(wire.InvalidContent, "the content is over the limit of 1 MiB in all: put it in files instead")
		}
		seen[name] = key
	}
	return keys, nil
}
