package egress

import (
	"context"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"time"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
)

// A query asks one of the caller's tools about its registries, or reads their files, and collects the hosts.
type query struct {
	env     wire.Env
	tainted func(path string) bool
	watch   *files.Watch
	program string

	hosts  []wire.Destination
	probes []*url.URL
}

func (q *query) find(name string) bool {
	for _, dir := range filepath.SplitList(q.env["PATH"]) {
		q.program = filepath.Join(dir, name)
		q.watch.Kind(q.program)
		if _, err := exec.LookPath(q.program); err == nil && !q.tainted(q.program) {
			return true
		}
	}
	return false
}

// run runs the tool in the root folder, where no project's config is in reach.
func (q *query) run(ctx context.Context, env []string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, q.program, args...)
	cmd.Dir = "/"
	cmd.Env = append(q.env.List(), env...)
	cmd.WaitDelay = time.Second
	return cmd.Output()
}

// dependsOn notes config files, in which $NAME is one of the caller's variables.
func (q *query) dependsOn(files ...string) {
	for _, file := range files {
		file = os.Expand(file, func(name string) string { return q.env[name] })
		if filepath.IsAbs(file) {
			q.watch.Kind(file)
		}
	}
}

// userinfo finds credentials in text that holds URLs, even in ones that do not parse.
var userinfo = lazy.Regexp(`://[^/\s]*@`)

// allow grants the host of a registry's URL, and returns the URL without credentials.
// It returns nil for anything else, such as a folder or a keyword.
func (q *query) allow(address string) *url.URL {
	u, err := url.Parse(userinfo().ReplaceAllString(address, "://"))
	if err != nil {
		return nil
	}
	target, err := targetOf(u)
	if err != nil {
		return nil
	}
	q.hosts = append(q.hosts, target)
	u.RawQuery = "" // It may be a token.
	return u
}

// probeAt notes a file of a registry that may name its download host.
func (q *query) probeAt(registry url.URL, file string) {
	registry.Path, registry.RawPath = path.Join("/", registry.Path, file), ""
	q.probes = append(q.probes, &registry)
}
