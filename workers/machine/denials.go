package machine

import (
	"cmp"
	"path/filepath"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/workers/denial"
	"github.com/runclerk/runclerk/workers/egress"
	"github.com/runclerk/runclerk/workers/redact"
)

// watchHosts reports a proxy's refusals while the task runs, since some tools retry in silence for
// minutes. The function that it returns ends that, and gives all the hosts.
func (x *execution) watchHosts(proxy *egress.Proxy) func() []events.Host {
	if proxy == nil {
		return func() []events.Host { return nil }
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(wire.ClaimInterval/2, func() {
		defer close(stopped)
		for known := 0; ; {
			if hosts := x.hosts(proxy); len(hosts) > known {
				known = len(hosts)
				panics.Log("explaining a refusal", func() { x.denied(x.scene().Explain(&events.Finished{Hosts: hosts}, "")) })
			}
			select {
			case <-stop:
				return
			case <-time.After(wire.ClaimInterval / 2):
			}
		}
	})
	return func() []events.Host {
		close(stop)
		if !timer.Stop() {
			<-stopped
		}
		return x.hosts(proxy)
	}
}

// hosts returns a proxy's hosts with no secret in their names, which are lower case by now.
func (x *execution) hosts(proxy *egress.Proxy) []events.Host {
	var secrets []string
	for _, value := range x.masked() {
		secrets = append(secrets, strings.ToLower(value), value)
	}
	hosts := proxy.Hosts()
	for i := range hosts {
		hosts[i].Address = redact.String(hosts[i].Address, secrets)
	}
	return hosts
}

func (x *execution) scene() denial.Scene {
	scene := denial.Scene{
		Requested: x.request, GrantSource: x.kind.grantSource, View: x.view, Root: cmp.Or(x.seenRoot, x.project.place.Root),
		DataDir: x.machine.Config.DataDir, Home: x.project.toolchains().Env["HOME"], IsRegistry: x.project.isRegistry,
		GitDirs: []string{filepath.Join(cmp.Or(x.project.place.Repo.Top, x.project.place.Root), ".git"), cmp.Or(x.project.place.Repo.Common, filepath.Join(x.project.place.Root, ".git"))},
	}
	if len(x.project.own) > 0 && x.project.own[0].Path == wire.PolicyFile {
		scene.Policy = x.project.own[0].Content
	}
	return scene
}

func (p *project) isRegistry(target wire.Destination) bool {
	return p.machine.registries.Cover(p.env, p.place.Root, target)
}

// A tail keeps the end of a stream, where a failed task says why.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const keep = 8 << 10
	last := p[max(0, len(p)-keep):]
	*t = append((*t)[max(0, len(*t)+len(last)-keep):], last...)
	return len(p), nil
}
