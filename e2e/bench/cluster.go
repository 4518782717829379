package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A node is one `runclerk serve`, and a shell on its data directory.
type node struct {
	*lab
	name, url string
	args      []string
	cmd       *exec.Cmd
}

// nodes starts one server, or a cluster of several, with a remote worker. It returns them with
// the shell of a person who has trusted the project.
func (l *lab) nodes(size int) (nodes []*node, person *lab) {
	var routes, urls []string
	for range size {
		routes = append(routes, freeAddress())
	}
	for i, route := range routes {
		name, address := fmt.Sprintf("node%d-of-%d", i, size), freeAddress()
		n := &node{name: name, url: "http://" + address, args: []string{"serve", "--listen", address, "--slots", "0"}}
		n.lab = l.in(name, "RUNCLERK_HOME="+filepath.Join(l.root, name), "RUNCLERK_CLUSTER_SECRET=a secret for the benchmark")
		if size > 1 {
			n.args = append(n.args, "--node", name, "--cluster-listen", route, "--peers", strings.Join(routes, ","))
		}
		n.write("config.toml", "requests_per_second = 10000\n")
		n.launch()
		nodes, urls = append(nodes, n), append(urls, n.url)
	}
	for _, n := range nodes {
		n.awaitReady()
	}
	holder := func(role string) *lab {
		token := strings.TrimSpace(nodes[0].cli("token", "create", role, "--role", role))
		return l.in("project", "RUNCLERK_SERVER="+strings.Join(urls, ","), "RUNCLERK_TOKEN="+token, "RUNCLERK_HOME="+filepath.Join(l.root, role+strconv.Itoa(size)))
	}
	(&node{lab: holder("worker"), args: []string{"worker"}}).launch()
	for person = holder("admin"); len(person.status().Workers) == 0; {
		time.Sleep(100 * time.Millisecond)
	}
	person.trust()
	return nodes, person
}

func (n *node) launch() {
	cmd := n.command(binary(), n.args...)
	must(cmd.Start())
	n.cmd = cmd
	n.later(func() { end(cmd, syscall.SIGKILL) })
}

func end(cmd *exec.Cmd, signal os.Signal) {
	_, _ = cmd.Process.Signal(signal), cmd.Wait() // It may have been ended before.
}

func (n *node) awaitReady() {
	for began := time.Now(); time.Since(began) < time.Minute; time.Sleep(50 * time.Millisecond) {
		if resp, err := http.Get(n.url + "/readyz"); err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK {
			return
		}
	}
	must(fmt.Errorf("%s is not ready after a minute", n.name))
}

func cluster(l *lab) {
	l.write("justfile", recipe("ok", "echo ok"))
	l.commit()
	_, alone := l.nodes(1)
	nodes, person := l.nodes(3)
	run := person.ours().running("ok")
	r := rates(300, run, alone.ours().running("ok"))
	atLeast("a one-line recipe on three nodes, with 8 callers", r[0], 1.0/3, "one node", r[1])

	// Each time runs from the signal until a command sent after it has been accepted, and has run.
	outages := func(rounds int, leader bool, signal os.Signal) (times []time.Duration) {
		for range rounds {
			name := person.status().Node
			n := nodes[slices.IndexFunc(nodes, func(n *node) bool { return (n.name == name) == leader })]
			began := time.Now()
			if signal == syscall.SIGSTOP {
				must(n.cmd.Process.Signal(signal))
			} else {
				end(n.cmd, signal)
			}
			run()
			times = append(times, time.Since(began))
			end(n.cmd, syscall.SIGKILL)
			n.launch()
			n.awaitReady()
		}
		slices.Sort(times)
		return times
	}
	kills := outages(7, true, syscall.SIGKILL)
	under("the next command after the leader is killed, the worst of 7", slices.Max(kills), 10*time.Second)
	note("the same, the median", "%s", ms(kills[len(kills)/2]))
	under("the same after the leader is paused, the worst of 3", slices.Max(outages(3, true, syscall.SIGSTOP)), 10*time.Second)
	note("the same after the leader gets SIGTERM, the worst of 3", "%s", ms(slices.Max(outages(3, true, syscall.SIGTERM))))
	note("the same after a follower is killed, the worst of 3", "%s", ms(slices.Max(outages(3, false, syscall.SIGKILL))))
}
