package denial

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/sandbox"
)

func scene() Scene {
	const root = "/srv/code/app"
	return Scene{
		Requested: &events.Requested{Kind: events.KindTask, Runner: "just", Task: "test", Grants: events.Grants{
			Read: []string{"/srv/shown"}, Network: []string{"localhost:6379"},
		}},
		Root: root, Home: "/home/me", DataDir: "/home/me/state", GitDirs: []string{root + "/.git"},
		IsRegistry: func(d wire.Destination) bool { return d == wire.Destination{Host: "packages.test", Port: 443} },
		View: sandbox.View{Level: events.SandboxFull, Pins: []sandbox.Pin{{Path: root + "/justfile"}}, Mounts: []sandbox.Mount{
			{Path: "/home/me", Source: "/private", Writable: true}, {Path: "/srv/shown"}, {Path: root, Writable: true}, {Path: root + "/.git"},
		}},
	}
}

func grants(denials []events.Denial) (texts []string) {
	for _, d := range denials {
		texts = append(texts, strings.TrimPrefix(d.Grant, "[tasks.test]\n"))
	}
	return texts
}

func TestErrorLinesAreExplained(t *testing.T) {
	for line, want := range map[string][]string{
		"cat: /home/me/sdk/a: No such file or directory":                       {`read = ["/srv/shown", "~/sdk/a"]`},
		"\x1b[31mError: ENOENT: no such file or directory, open '../lib/a b'":  {`read = ["/srv/shown", "../lib/a b"]`},
		"touch: cannot touch '/srv/shown/new': Read-only file system":          {`write = ["/srv/shown"]`},
		"bash: line 1: ../out.txt: Read-only file system":                      {`write = ["../out.txt"]`},
		"sh: 1: cannot create ../out: Read-only file system":                   {`write = [".."]`},
		"mkdir: cannot create directory ‘../conf.d’: Read-only file system":    {`write = ["../conf.d/"]`},
		"fatal: Unable to create '.git/index.lock': Read-only file system":     {`git = "write"`},
		"Cannot connect to the daemon at unix:///var/run/engine.sock. Is it":   {`sockets = ["/var/run/engine.sock"]`},
		"dial tcp 127.0.0.1:5432: connect: connection refused":                 {`network = ["localhost:6379", "127.0.0.1:5432"]`},
		"curl: (6) Could not resolve host: api.test":                           {`network = ["localhost:6379", "api.test"]`},
		"Error: getaddrinfo EAI_AGAIN packages.test":                           {`network = ["localhost:6379", "registries"]`},
		"sh: 1: cannot create justfile: Read-only file system":                 {""},
		"cat: /home/me/state/log: No such file or directory":                   {""},
		"dial tcp localhost:6379: connect: connection refused":                 nil,
		"cat: /srv/shown/absent: No such file or directory":                    nil,
		"cat: /usr/absent: No such file or directory":                          nil,
		"open /srv/code/app/absent: no such file or directory":                 nil,
		"touch: cannot touch '/srv/code/app/.git/x/y': No such file or folder": nil,
		"FAIL: got /etc2/x, want 3":                                            nil,
	} {
		denials := scene().Explain(&events.Finished{Status: events.Failed}, line+"\n"+line)
		if got := grants(denials); !slices.Equal(got, want) || len(denials) > 0 && !denials[0].Likely {
			t.Errorf("%s: got %+v, want %q", line, denials, want)
		}
		if denials := scene().Explain(&events.Finished{Status: events.Succeeded}, line); denials != nil {
			t.Errorf("%s: a success has %+v", line, denials)
		}
	}
}

func TestRefusedHostsShareOneLine(t *testing.T) {
	end := &events.Finished{Hosts: []events.Host{
		{Address: "a.test:443"}, {Address: "ok.test:443", Allowed: true}, {Address: "packages.test:443"}, {Address: "b.test:81"}, {Address: "(others)"},
	}}
	const line = `network = ["localhost:6379", "a.test", "registries", "b.test:81"]`
	if got := grants(scene().Explain(end, "")); !slices.Equal(got, []string{line, line, line, ""}) {
		t.Errorf("got %q", got)
	}
	for i := range 50 {
		end.Hosts = append(end.Hosts, events.Host{Address: fmt.Sprintf("h%d.test:443", i)})
	}
	end.Limit = events.LimitProcesses
	if got := scene().Explain(end, ""); len(got) != MaxDenials || got[0].Kind != "processes" {
		t.Errorf("got %+v", got)
	}
}

func TestGrantNamesTheTableThatWins(t *testing.T) {
	for _, c := range []struct {
		source              GrantSource
		task, policy, table string
	}{
		{GrantSource{}, "test", "[tasks.'mise:test']\nread = []", "[tasks.test]"},
		{GrantSource{}, "test", "\ufeff[tasks.'just:test']\nread = []", `[tasks."just:test"]`},
		{GrantSource{}, "lint.go", "", `[tasks."lint.go"]`},
		{GrantSource{Table: "install"}, "node", "", "[install]"},
	} {
		s := scene()
		s.GrantSource, s.Requested.Task, s.Policy, s.Requested.Grants.Limits.MemoryBytes = c.source, c.task, []byte(c.policy), 768<<20
		if got := s.Explain(&events.Finished{Limit: events.LimitMemory}, "")[0]; got.Target != "768MiB" || got.Grant != c.table+"\nmemory = \"1.5GiB\"" {
			t.Errorf("got %+v, want %s", got, c.table)
		}
	}
}
