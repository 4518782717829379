// Package denial says what the sandbox refused an execution, and which line of runclerk.toml would
// grant it. It answers from the policy alone and never looks at the disk, so that an answer reveals
// nothing of which files exist. The remedy is never to turn the sandbox off.
package denial

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/sandbox"
)

const maxDenials = 8

// A Scene is what an execution had.
type Scene struct {
	Requested *events.Requested
	View      sandbox.View
	Root      string
	Home      string
	DataDir   string
	GitDirs   []string
}

// Explain returns the denials of a finished execution. errors is the end of its output.
func (s Scene) Explain(end *events.Finished, errors string) (denials []events.Denial) {
	for _, host := range end.Hosts {
		if !host.Allowed {
			denials = append(denials, s.network(host.Address, false))
		}
	}
	if end.Limit != "" {
		denials = append(denials, s.limit(end.Limit))
	}
	if end.Stdout.Dropped+end.Stderr.Dropped > 0 {
		denials = append(denials, s.size("output", s.Requested.Grants.Limits.OutputBytes))
	}
	if end.Status == events.Failed && s.View.Level != events.SandboxOff {
		for _, d := range s.infer(errors) {
			if !slices.ContainsFunc(denials, func(seen events.Denial) bool {
				return seen.Kind == d.Kind && (seen.Target == d.Target || d.Kind == "network")
			}) {
				denials = append(denials, d)
			}
		}
	}
	return denials[:min(len(denials), maxDenials)]
}

var bareKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// setting returns a key with its value, under the table that it belongs in.
func (s Scene) setting(key, value string) string {
	table := "install"
	if name := s.Requested.Task; s.Requested.Kind == events.KindTask {
		if table = "tasks." + name; !bareKey.MatchString(name) {
			table = "tasks." + quote(name)
		}
	}
	return fmt.Sprintf("[%s]\n%s = %s", table, key, value)
}

// quote relies on a JSON string being a TOML one too.
func quote(text string) string {
	quoted, _ := json.Marshal(text) // Strings always encode.
	return string(quoted)
}

// listing returns a denial whose grant is a list: all that the task has now, and one entry more.
func (s Scene) listing(key, target string, have []string, entry string, likely bool) events.Denial {
	d := events.Denial{Kind: key, Target: target, Likely: likely}
	if entry != "" && !slices.Contains(have, entry) {
		var quoted []string
		for _, item := range append(slices.Clone(have), entry) {
			quoted = append(quoted, quote(item))
		}
		d.Grant = s.setting(key, "["+strings.Join(quoted, ", ")+"]")
	}
	return d
}

func (s Scene) network(address string, likely bool) events.Denial {
	have := s.Requested.Grants.Network
	if s.Requested.Kind == events.KindInstall {
		have = slices.DeleteFunc(slices.Clone(have), func(entry string) bool { return entry == "*" || entry == wire.Registries })
	}
	entry := ""
	if d, err := wire.ParseDestination(address); err == nil && !d.Wildcard() && !d.Registries {
		if !d.Loopback() && (d.Port == 80 || d.Port == 443) {
			d.Port = 0
		}
		entry = d.String()
	}
	return s.listing("network", address, have, entry, likely)
}

// limit proposes twice what was not enough.
func (s Scene) limit(limit events.Limit) events.Denial {
	limits, key := s.Requested.Grants.Limits, string(limit)
	switch limit {
	case events.LimitMemory:
		return s.size(key, limits.MemoryBytes)
	case events.LimitTemp:
		return s.size(key, limits.TempBytes)
	case events.LimitProcesses:
		return events.Denial{Kind: key, Target: fmt.Sprint(limits.Processes), Grant: s.setting(key, fmt.Sprint(2*limits.Processes))}
	}
	return events.Denial{Kind: key, Target: limits.Timeout().String(), Grant: s.setting(key, quote(max(2*limits.Timeout(), time.Second).String()))}
}

func (s Scene) size(key string, bytes int64) events.Denial {
	text := func(n int64) string {
		return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(n)))
	}
	return events.Denial{Kind: key, Target: text(bytes), Grant: s.setting(key, quote(text(2*bytes)))}
}
