package node

import (
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newServer returns a server that runs no tasks, and so needs no sandbox.
func newServer(t *testing.T) Server {
	t.Helper()
	dir := datadir.Dir(t.TempDir())
	config, err := ReadConfig(dir)
	must(t, err)
	config.Slots = 0
	return Server{
		Host:   Host{Dir: dir, Config: config, Build: wire.Build{Protocol: wire.Protocol}},
		Shared: Shared{Lookup: os.LookupEnv},
		Port:   Port{Listen: "127.0.0.1:0"},
	}
}

func TestAServerOwnsItsDirectoryUntilItIsStopped(t *testing.T) {
	ctx, s := t.Context(), newServer(t)
	var stopping atomic.Bool
	s.Stopping = func() { stopping.Store(true) }
	ended := make(chan error, 1)
	go func() { ended <- s.Run(ctx) }()

	// A newer client asks like this, and a server does not make way for it.
	err := client.ErrNotRunning
	for errors.Is(err, client.ErrNotRunning) {
		select {
		case err := <-ended:
			t.Fatalf("the server has ended: %v", err)
		case <-time.After(5 * time.Millisecond):
		}
		err = Stop(ctx, s.Host.Dir, wire.Stop{WhenIdle: true})
	}
	must(t, err)
	_, err = Restore(ctx, s.Host.Dir, strings.NewReader(""))
	if stopping.Load() || err == nil || !strings.Contains(err.Error(), "another runclerk is using") {
		t.Errorf("stopping: %v; a restore meanwhile: %v", stopping.Load(), err)
	}

	must(t, Stop(ctx, s.Host.Dir, wire.Stop{}))
	must(t, <-ended)
	if err := Stop(ctx, s.Host.Dir, wire.Stop{}); !stopping.Load() || !errors.Is(err, client.ErrNotRunning) {
		t.Errorf("stopping: %v; a second stop: %v", stopping.Load(), err)
	}
}

func TestAPortIsNotLeftOpenToTheNetwork(t *testing.T) {
	for want, port := range map[string]Port{
		"plain HTTP on :8470":    {Listen: ":8470"},
		"--url must be":          {Listen: "127.0.0.1:8470", URLs: []string{"team.example"}},
		"reading --tls-cert and": {Listen: ":8470", CertFile: "missing", KeyFile: "missing"},
	} {
		if err := port.load(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", port, err)
		}
	}
	must(t, (&Port{Listen: ":8470", BehindProxy: true}).load())
}

func TestClusterSettingsAreChecked(t *testing.T) {
	good := broker.Cluster{Node: "a", Listen: "127.0.0.1:1", Peers: []string{"127.0.0.1:2", "127.0.0.1:3"}, Secret: strings.Repeat("s", 16)}
	_, err := checkCluster(good, nil)
	must(t, err)
	for want, spoil := range map[string]func(*broker.Cluster){
		"--node must be":          func(c *broker.Cluster) { c.Node = "a.b" },
		"has three nodes":         func(c *broker.Cluster) { c.Peers = c.Peers[:1] },
		"RUNCLERK_CLUSTER_SECRET": func(c *broker.Cluster) { c.Secret = c.Secret[1:] },
		"beyond loopback":         func(c *broker.Cluster) { c.Listen = ":1" },
	} {
		c := good
		spoil(&c)
		if _, err := checkCluster(c, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
