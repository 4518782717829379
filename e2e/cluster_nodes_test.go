package e2e

import (
	"bytes"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

const clusterSecret = "a secret for these tests alone"

// A trio is a cluster. Each node reaches each other one through a cable of its own.
type trio struct {
	*team // the first node's shell, with every node's URL
	nodes []*clusterNode
}

// A clusterNode's world is a shell on its own data directory.
type clusterNode struct {
	*team
	name, metrics string
	cables        []*routeCable // to it and from it
	https         *http.Client
}

// trio lays out a cluster, and starts nothing.
func (w *world) trio() *trio {
	w.t.Helper()
	c := new(trio)
	var routes, urls []string
	for _, name := range []string{"ash", "birch", "cedar"} {
		address, route, data := ownAddress(w.t), ownAddress(w.t), filepath.Join(w.root, name)
		shell := w.with("RUNCLERK_HOME="+data, "RUNCLERK_CLUSTER_SECRET="+clusterSecret)
		shell.data = data
		// The nodes tell each other this address. It leads nowhere, so that no route goes round a cut cable.
		advertised := newRouteCable(w.t, route)
		advertised.cut.Store(true)
		n := &clusterNode{name: name, metrics: ownAddress(w.t), https: http.DefaultClient}
		n.team = &team{world: shell, url: "http://" + address, flags: []string{
			"serve", "--listen", address, "--slots", "0", "--metrics-listen", n.metrics,
			"--node", name, "--cluster-listen", route, "--cluster-advertise", advertised.Addr().String(),
		}}
		c.nodes, routes, urls = append(c.nodes, n), append(routes, route), append(urls, n.url)
	}
	for _, from := range c.nodes {
		for i, to := range c.nodes {
			if from != to {
				line := newRouteCable(w.t, routes[i])
				from.cables, to.cables = append(from.cables, line), append(to.cables, line)
				from.flags = append(from.flags, "--peers", line.Addr().String())
			}
		}
	}
	c.team = &team{world: c.nodes[0].world, url: strings.Join(urls, ",")}
	return c
}

// bringUp starts nodes together, and returns once each is ready.
func bringUp(nodes ...*clusterNode) {
	for _, n := range nodes {
		n.server = n.service(n.flags...)
	}
	for _, n := range nodes {
		n.awaitProbe("/readyz", http.StatusOK)
	}
}

func (n *clusterNode) awaitProbe(path string, status int) {
	n.t.Helper()
	n.server.until(n.name+path+" says "+http.StatusText(status), func() bool {
		resp, err := n.https.Get(n.url + path)
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == status
	})
}

// roles returns the leader as a shell sees it, and the other two.
func (c *trio) roles(shell *world) (leader *clusterNode, followers []*clusterNode) {
	c.t.Helper()
	status := shell.status()
	if status.Fault != nil {
		c.t.Fatalf("%s finds fault with the store: %v", status.Node, status.Fault)
	}
	at := slices.IndexFunc(c.nodes, func(n *clusterNode) bool { return n.name == status.Node })
	return c.nodes[at], slices.Delete(slices.Clone(c.nodes), at, at+1)
}

func (n *clusterNode) isolate(cut bool) {
	for _, line := range n.cables {
		line.cut.Store(cut)
	}
}

// counted returns the sum of runclerk_executions_total, since the node last started.
func (n *clusterNode) counted() (sum int) {
	n.t.Helper()
	status, body := fetchURL("http://" + n.metrics + "/metrics")
	if status != http.StatusOK {
		n.t.Fatalf("scraping %s: %s", n.name, body)
	}
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, "runclerk_executions_total{") {
			count, err := strconv.Atoi(strings.Fields(line)[1])
			check(n.t, err)
			sum += count
		}
	}
	return sum
}

// A routeCable is a TCP proxy. While it is cut, what is sent is lost and neither end is told.
type routeCable struct {
	net.Listener
	cut       atomic.Bool
	sawSecret atomic.Bool
}

func newRouteCable(t *testing.T, to string) *routeCable {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	c := &routeCable{Listener: listener}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if c.cut.Load() {
				near.Close()
			} else if far, err := net.Dial("tcp", to); err != nil {
				near.Close()
			} else {
				go c.carry(near, far)
				go c.carry(far, near)
			}
		}
	}()
	return c
}

// carry hangs up on a connection that has lost something, once the cable is whole again.
func (c *routeCable) carry(from, to net.Conn) {
	defer from.Close()
	defer to.Close()
	for buffer, lost := make([]byte, 64<<10), false; ; {
		n, err := from.Read(buffer)
		if bytes.Contains(buffer[:n], []byte(clusterSecret)) {
			c.sawSecret.Store(true)
		}
		if err == nil && c.cut.Load() {
			lost = true
		} else if err != nil || lost {
			return
		} else if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (c *trio) secretWasSeen() bool {
	return slices.ContainsFunc(c.nodes, func(n *clusterNode) bool {
		return slices.ContainsFunc(n.cables, func(line *routeCable) bool { return line.sawSecret.Load() })
	})
}
