// Package denial says what the sandbox refused an execution, and which line of runclerk.toml would
// grant it. It answers from the policy alone and never looks at the disk, so that an answer reveals
// nothing of which files exist. The remedy is never to turn the sandbox off.
package denial

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/pelletier/go-toml/v2"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/textfile"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// MaxDenials is how many denials an execution reports.
const MaxDenials = 8

// A Scene holds the grants and the view that an execution ran with, and the changes that it was refused.
type Scene struct {
	Requested   *events.Requested
	Policy      []byte // runclerk.toml
	GrantSource GrantSource
	View        sandbox.View
	Root        string
	Home        string
	DataDir     string
	GitDirs     []string
	Refusals    []Refusal
	// IsRegistry reports whether a destination is a package registry of the caller's tools.
	IsRegistry func(wire.Destination) bool
}

// A GrantSource says where a kind of execution gets its grants. The zero value is a task's.
type GrantSource struct {
	// Table is the one table of runclerk.toml for the whole kind, in place of one for each task.
	Table string
	// DefaultHosts says that this kind always gets "*" and the registries, so they do not appear in runclerk.toml.
	DefaultHosts bool
}

// A finding is a denial whose Grant text is not written yet. If value and entry are both empty, no grant would help.
type finding struct {
	events.Denial
	value string // for its key, as TOML
	entry string // to add to its key's list
}

// covers reports whether other would only repeat f.
func (f finding) covers(other finding) bool {
	return f.Kind == other.Kind && (f.Target == other.Target || f.Kind == "git" && !f.Likely)
}

func found(key, target string, likely bool) events.Denial {
	return events.Denial{Kind: key, Target: target, Likely: likely}
}

// Explain returns the denials of a finished execution. errors is the end of its output.
func (s Scene) Explain(end *events.Finished, errors string) []events.Denial {
	var findings []finding
	if end.Limit != "" {
		findings = append(findings, s.limit(end.Limit))
	}
	if dropped := end.Stdout.Dropped + end.Stderr.Dropped; dropped > 0 {
		// Half of the limit may be set aside for the tails.
		findings = append(findings, size("output", s.Requested.Grants.Limits.OutputBytes, 3*(end.Stdout.Bytes+end.Stderr.Bytes+dropped)))
	}
	observed := false
	for _, host := range end.Hosts {
		if !host.Allowed {
			findings, observed = append(findings, s.network(host.Address, false)), true
		}
	}
	for _, r := range s.Refusals {
		findings = append(findings, s.refusal(r))
	}
	if end.Status == events.Failed && sandbox.BackendOf(s.View.Level).Confines {
		for _, f := range s.infer(errors) {
			known := slices.ContainsFunc(findings, func(seen finding) bool { return seen.covers(f) })
			if !known && (!observed || f.Kind != "network") {
				findings = append(findings, f)
			}
		}
	}
	return s.write(findings[:min(len(findings), MaxDenials)])
}

// write fills in each finding's Grant. Findings with the same key get the same line, listing all their entries, since a
// key can appear only once.
func (s Scene) write(findings []finding) (denials []events.Denial) {
	for _, f := range findings {
		if have := s.list(f.Kind); f.entry != "" && !slices.Contains(have, f.entry) {
			for _, other := range findings {
				if other.Kind == f.Kind && other.entry != "" && !slices.Contains(have, other.entry) {
					have = append(have, other.entry)
				}
			}
			for i := range have {
				have[i] = textfile.TOMLString(have[i])
			}
			f.value = "[" + strings.Join(have, ", ") + "]"
		}
		if f.value != "" {
			f.Grant = fmt.Sprintf("[%s]\n%s = %s", s.table(), f.Kind, f.value)
		}
		denials = append(denials, f.Denial)
	}
	return denials
}

// list returns a copy of what runclerk.toml gives the execution under a key.
func (s Scene) list(key string) []string {
	g := s.Requested.Grants
	have := slices.Clone(map[string][]string{"network": g.Network, "read": g.Read, "write": g.Write, "sockets": g.Sockets}[key])
	if s.GrantSource.DefaultHosts && key == "network" {
		return slices.DeleteFunc(have, func(entry string) bool { return entry == "*" || entry == wire.Registries })
	}
	return have
}

// table names the table whose keys outrank all others for the execution.
func (s Scene) table() string {
	if s.GrantSource.Table != "" {
		return s.GrantSource.Table
	}
	var file struct {
		Tasks map[string]struct{ Run []string }
	}
	text, _ := textfile.Decode(s.Policy)
	_ = toml.Unmarshal(text, &file) // It was read without error before it was trusted.
	name := s.Requested.Runner + ":" + s.Requested.Task
	_, exact := file.Tasks[name]
	taken := file.Tasks[s.Requested.Task].Run != nil && s.Requested.Runner != wire.CommandRunner // by a command task
	if !exact && !taken {
		name = s.Requested.Task
	}
	return "tasks." + textfile.TOMLKey(name)
}

func (s Scene) network(address string, likely bool) finding {
	f := finding{Denial: found("network", address, likely)}
	d, err := wire.ParseDestination(address)
	if err != nil || d.Wildcard() || d.Registries {
		return f
	}
	target := wire.Destination{Host: d.Host, Port: cmp.Or(d.Port, 443)}
	if !d.Loopback() && (d.Port == 80 || d.Port == 443) {
		d.Port = 0
	}
	if likely && d.Loopback() && s.Requested.Kind == events.KindExec {
		f.Why = "only if that server runs outside the sandbox; one that a command of this session started needs no grant, and is not up yet or has ended"
	}
	have := s.Requested.Grants.Network
	f.entry = d.String()
	switch {
	case slices.Contains(have, f.entry):
		f.entry = ""
	case !s.IsRegistry(target):
	case !slices.Contains(have, wire.Registries):
		f.entry = wire.Registries
	case likely: // It is granted, and was down.
		f.entry = ""
	}
	return f
}

// limit proposes doubling the limit that was reached.
func (s Scene) limit(limit events.Limit) finding {
	limits, key := s.Requested.Grants.Limits, string(limit)
	switch limit {
	case events.LimitMemory:
		return size(key, limits.MemoryBytes, 2*limits.MemoryBytes)
	case events.LimitTemp:
		return size(key, limits.TempBytes, 2*limits.TempBytes)
	case events.LimitProcesses:
		return finding{Denial: found(key, fmt.Sprint(limits.Processes), false), value: fmt.Sprint(2 * limits.Processes)}
	}
	return finding{Denial: found(key, limits.Timeout().String(), false), value: textfile.TOMLString(max(2*limits.Timeout(), time.Minute).String())}
}

func size(key string, had, proposed int64) finding {
	text := func(n int64) string {
		return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(n)))
	}
	return finding{Denial: found(key, text(had), false), value: textfile.TOMLString(text(proposed))}
}
