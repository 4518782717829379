package egress

import (
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
)

// largeModule is a large file to probe for. A Go proxy that keeps large files on another host redirects there.
const largeModule = "golang.org/toolchain/@v/v0.0.1-go1.21.0.linux-amd64.zip"

var goProxyEntry = lazy.Regexp(`[^,|]+`)

func cleanGoProxy(q *query, list string) string {
	return goProxyEntry().ReplaceAllStringFunc(list, func(entry string) string {
		entry = strings.TrimSpace(entry)
		if entry == "direct" || entry == "off" || strings.HasPrefix(entry, "file:") {
			return entry
		}
		u := q.allow(withScheme(entry))
		if u == nil {
			return "off" // With no entry at all, go would use its default.
		}
		q.probeAt(*u, largeModule)
		return u.String()
	})
}

// cleanGoSumDB takes "off", or NAME[+KEY] [URL].
func cleanGoSumDB(q *query, value string) string {
	key, address, hasURL := strings.Cut(value, " ")
	if hasURL {
		return key + " " + cleanURLs(q, withScheme(address))
	}
	if name, _, _ := strings.Cut(key, "+"); name != "off" {
		q.allow(withScheme(name))
	}
	return key
}

func withScheme(address string) string {
	if strings.Contains(address, "://") {
		return address
	}
	return "https://" + address
}

// cleanGoEnv takes the file that `go env -w` writes.
func cleanGoEnv(q *query, text string) (string, error) {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if clean := registryVariables[name]; clean != nil && strings.HasPrefix(name, "GO") && value != "" {
			kept.WriteString(name + "=" + clean(q, value) + "\n")
		}
	}
	return kept.String(), nil
}
