package egress

import (
	"context"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/toolchain"
)

const (
	askTimeout = 20 * time.Second
	// retryAfter is how long the failure of a tool or a registry to answer is remembered.
	retryAfter = time.Minute
	maxCached  = 32
)

// Registries remembers which package registries callers' tools are set up to use, until their
// user-level config changes. The zero value is ready, and safe for concurrent use.
type Registries struct {
	// Written, if set, reports whether a task of any project may have written a path.
	Written func(path string) bool

	mu     sync.Mutex
	cached map[string]*cacheEntry // by environment
}

type cacheEntry struct {
	mu       sync.Mutex
	settings *settings
}

// settings is what the registries grant means for one environment.
type settings struct {
	hosts []wire.Destination
	// probes are the URLs at which registries name their download hosts.
	probes []*url.URL

	watch   files.Watch
	expires time.Time // zero if every tool answered
	declared
}

// Cover reports whether the registries grant would name a destination, for a caller with this environment.
func (r *Registries) Cover(env wire.Env, project string, target wire.Destination) bool {
	return slices.ContainsFunc(r.settings(env, project).hosts, func(d wire.Destination) bool { return d.Covers(target) })
}

var networkVariable = lazy.Regexp(`(?i)(proxy|sumdb|goprivate|goenv|registry|registry_server|index|index_url|find_links|userconfig|globalconfig|config_prefix|config_file)$`)

// Direct returns the caller's proxy and registry variables, for a task that has no sandbox and so
// finds its own way out.
func Direct(env wire.Env) wire.Env {
	direct := maps.Clone(env)
	maps.DeleteFunc(direct, func(name, _ string) bool { return !networkVariable().MatchString(name) })
	return direct
}

func (r *Registries) settings(env wire.Env, project string) *settings {
	tainted := func(path string) bool {
		return toolchain.InProject(path, project) || r != nil && r.Written != nil && r.Written(path)
	}
	env = withoutTainted(env, tainted)
	if r == nil {
		return askTools(env, tainted)
	}
	key := strings.Join(env.List(), "\x00")
	r.mu.Lock()
	entry := r.cached[key]
	if entry == nil {
		if r.cached == nil || len(r.cached) == maxCached {
			r.cached = map[string]*cacheEntry{}
		}
		entry = &cacheEntry{}
		r.cached[key] = entry
	}
	r.mu.Unlock()

	entry.mu.Lock()
	defer entry.mu.Unlock()
	if s := entry.settings; s == nil || !s.watch.Unchanged() || !s.expires.IsZero() && time.Now().After(s.expires) {
		entry.settings = askTools(env, tainted)
	}
	return entry.settings
}

// withoutTainted removes the variables and PATH entries that point to files that a task can write. The tools run
// outside the sandbox, and the hosts that they name are granted.
func withoutTainted(env wire.Env, tainted func(path string) bool) wire.Env {
	out := wire.Env{}
	maps.Copy(out, env)
	maps.DeleteFunc(out, func(name, value string) bool { return name == "PATH" || tainted(value) })
	out["PATH"] = strings.Join(slices.DeleteFunc(filepath.SplitList(env["PATH"]), func(dir string) bool {
		return !filepath.IsAbs(dir) || tainted(dir)
	}), string(filepath.ListSeparator))
	return out
}

// askTools asks all the tools for their registries, in parallel. A tool that is missing or fails adds no hosts. If a
// task is then refused a host, its record shows which.
func askTools(env wire.Env, tainted func(path string) bool) *settings {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	s := &settings{}
	files := &query{env: env, watch: &s.watch}
	readSetup(files)
	s.hosts, s.probes = files.hosts, files.probes
	var mu sync.Mutex
	var wg panics.WaitGroup
	for _, t := range tools {
		wg.Go(func() {
			q := &query{env: env, tainted: tainted, watch: &s.watch}
			if !q.find(t.program) {
				return
			}
			err := t.ask(ctx, q)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				s.expires = time.Now().Add(retryAfter)
			}
			s.hosts, s.probes = append(s.hosts, q.hosts...), append(s.probes, q.probes...)
		})
	}
	wg.Wait()
	// A registry may be known both from a file and from its tool.
	slices.SortFunc(s.probes, func(a, b *url.URL) int { return strings.Compare(a.String(), b.String()) })
	s.probes = slices.CompactFunc(s.probes, func(a, b *url.URL) bool { return a.String() == b.String() })
	return s
}
