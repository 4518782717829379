package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// A clusterLoad keeps asking for marks, through the CLI and through MCP over stdio.
type clusterLoad struct {
	stop func()

	mu    sync.Mutex
	acked map[string]string // by mark: the execution's id
	count [2]int            // by the way that it was asked for
}

func startClusterLoad(m member) *clusterLoad {
	l, done, a := &clusterLoad{acked: map[string]string{}}, make(chan struct{}), m.agent()
	var callers sync.WaitGroup
	for way, ask := range []func(mark string) (id, refusal string){
		func(mark string) (string, string) {
			got := m.cli("run", "--detach", "mark", mark)
			return strings.TrimSpace(got.stdout), got.stderr
		},
		func(mark string) (string, string) {
			result, err := a.CallTool(m.t.Context(), &mcp.CallToolParams{Name: "run_task", Arguments: args{"task": "mark", "args": []string{mark}}})
			if err != nil {
				return "", err.Error()
			}
			r := newReply(m.t, result)
			return r.ID, r.text
		},
	} {
		callers.Go(func() {
			for i := 0; ; i++ {
				select {
				case <-done:
					return
				case <-time.After(150 * time.Millisecond): // The other tests need the cores too.
				}
				mark := fmt.Sprintf("m%d-%d", way, i)
				id, refusal := ask(mark)
				if id == "" {
					m.t.Errorf("%s was refused, although two nodes were up: %s", mark, refusal)
					continue
				}
				l.mu.Lock()
				l.acked[mark] = id
				l.count[way]++
				l.mu.Unlock()
			}
		})
	}
	l.stop = sync.OnceFunc(func() {
		close(done)
		callers.Wait()
	})
	m.t.Cleanup(l.stop)
	return l
}

// awaitMore returns once each caller has had commands accepted that it sent after this call.
func (l *clusterLoad) awaitMore(t *testing.T, when string) {
	t.Helper()
	counts := func() [2]int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.count
	}
	before, began := counts(), time.Now()
	eventually(t, "commands are accepted "+when, func() bool {
		now := counts()
		return now[0] > before[0]+2 && now[1] > before[1]+2
	})
	t.Logf("%s: commands flowed %s, after %v", time.Now().Format(time.TimeOnly), when, time.Since(began).Round(time.Millisecond))
}

func TestAClusterOutlivesEachFaultUnderLoad(t *testing.T) {
	w := newWorld(t, nil)
	outside := filepath.Join(w.root, "outside")
	check(t, os.Mkdir(outside, 0o755))
	w.write(files{
		"justfile": recipes(
			"mark name:\n@echo {{name}} | tee -a "+outside+"/marks",
			"count:\n@i=0; until [ -e "+outside+"/enough ]; do echo $i; i=$((i+1)); sleep 0.1; done"),
		"runclerk.toml": fmt.Sprintf("[defaults]\nwrite = [%q]\n", outside),
	})
	w.commit()
	c := w.trio()
	bringUp(c.nodes...)
	admin := c.member("ada", "admin")
	// Between them the workers have a connection to every node.
	c.worker("first", "--slots", "4", "--allow", "paths")
	c.member("second", "worker").withURLs(c.nodes[2], c.nodes[0], c.nodes[1]).startWorker("--slots", "4", "--allow", "paths")
	admin.trust()
	counting := []string{admin.detach("count"), admin.detach("count")}
	for _, id := range counting {
		admin.await(id, events.Running)
	}
	load := startClusterLoad(admin)
	load.awaitMore(t, "at first")

	var counted int
	verify, signers := []string{"audit", "verify"}, map[string]bool{}
	checkpoint := func() (leader *clusterNode, followers []*clusterNode) {
		leader, followers = c.roles(admin.world)
		path := filepath.Join(outside, fmt.Sprint("checkpoint", len(verify)))
		check(t, os.WriteFile(path, []byte(admin.must("audit", "checkpoint")), 0o644))
		verify, signers[leader.name] = append(verify, "--checkpoint", path), true
		return leader, followers
	}
	restart := func(n *clusterNode, signal syscall.Signal, when string) {
		counted += n.counted()
		if code := n.server.stop(signal); signal == syscall.SIGTERM && code != 0 {
			t.Errorf("%s exited with %d", n.name, code)
		}
		load.awaitMore(t, when)
		bringUp(n)
	}

	leader, _ := checkpoint()
	restart(leader, syscall.SIGKILL, "with the leader killed")
	_, followers := checkpoint()
	restart(followers[0], syscall.SIGKILL, "with a follower killed")

	leader, _ = checkpoint()
	leader.server.signal(syscall.SIGSTOP)
	load.awaitMore(t, "with the leader paused")
	leader.server.signal(syscall.SIGCONT)
	leader.awaitProbe("/readyz", http.StatusOK)
	load.awaitMore(t, "with that leader awake again")

	leader, _ = checkpoint()
	leader.isolate(true)
	load.awaitMore(t, "with the leader cut off")
	leader.awaitProbe("/readyz", http.StatusServiceUnavailable)
	leader.isolate(false)
	leader.awaitProbe("/readyz", http.StatusOK)

	for _, n := range c.nodes {
		checkpoint()
		restart(n, syscall.SIGTERM, "with "+n.name+" stopped")
	}
	load.stop()
	check(t, os.WriteFile(filepath.Join(outside, "enough"), nil, 0o644))
	eventually(t, "all is over", func() bool {
		status := admin.status()
		return status.Queued+status.Running == 0
	})

	history := admin.history()
	var ids []string
	for _, record := range history {
		ids = append(ids, record.ID)
		if record.Status != events.Succeeded {
			t.Errorf("its worker lived, and yet:\n%s", admin.must("show", record.ID))
		}
	}
	sameSet(t, "the executions in the history", ids, slices.AppendSeq(slices.Clone(counting), maps.Values(load.acked)))
	sameSet(t, "the marks that tasks left", strings.Fields(w.read(outside+"/marks")), slices.Collect(maps.Keys(load.acked)))
	for _, id := range counting {
		lines := strings.Fields(admin.must("logs", id))
		if len(lines) < 20 || slices.ContainsFunc(lines, func(line string) bool { return line != strconv.Itoa(slices.Index(lines, line)) }) {
			t.Errorf("the output of %s does not count from 0 in ones: %v", id, lines)
		}
	}
	contains(t, admin.must(verify...), "0 missing, 0 altered")
	if len(signers) < 2 {
		t.Errorf("only %v signed checkpoints", signers)
	}
	for _, n := range c.nodes {
		counted += n.counted()
		sameSet(t, "the history through "+n.name, summaries(admin.withURLs(n).history()), summaries(history))
	}
	// What a node counted between its last scrape and its death is not in the sum.
	if counted > len(history) || counted < len(history)/2 {
		t.Errorf("the nodes counted %d executions, and the history has %d", counted, len(history))
	}
}

func (m member) withURLs(nodes ...*clusterNode) member {
	var urls []string
	for _, n := range nodes {
		urls = append(urls, n.url)
	}
	m.url = strings.Join(urls, ",")
	m.world = m.with("RUNCLERK_SERVER=" + m.url)
	return m
}

func summaries(records []wire.Record) (lines []string) {
	for _, r := range records {
		lines = append(lines, fmt.Sprint(r.ID, r.Status, r.Args, r.Worker))
	}
	return lines
}

// sameSet counts a repeated entry as a difference.
func sameSet(t *testing.T, what string, got, want []string) {
	t.Helper()
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("%s are\n%v\nand should be\n%v", what, got, want)
	}
}

// blockOf returns the path of the first block of a node's copy of a stream.
// That is not 1.blk on a node that has been replaced.
func (n *clusterNode) blockOf(stream string) string {
	blocks, _ := filepath.Glob(filepath.Join(n.data, "replica/jetstream/STORE/streams", stream, "msgs/*.blk"))
	if len(blocks) == 0 {
		n.t.Fatalf("%s has no block of %s", n.name, stream)
	}
	return blocks[0]
}

// flip damages the place where a node's copy of a stream has a text.
func (n *clusterNode) flip(stream, text string) {
	eventually(n.t, n.name+" has stored "+text, func() bool { return strings.Contains(n.read(n.blockOf(stream)), text) })
	flipBit(n.t, n.blockOf(stream), strings.Index(n.read(n.blockOf(stream)), text))
}

func TestAClusterNamesADamagedCopyAndGoesOnWithoutIt(t *testing.T) {
	w := newWorld(t, files{"justfile": recipes("say word:\n@echo said {{word}}")})
	w.commit()
	c := w.trio()
	bringUp(c.nodes...)
	admin := c.member("ada", "admin")
	c.worker("one")
	admin.trust()
	admin.must("run", "say", "middle")
	middle := admin.show("last").ID
	admin.must("run", "say", "late")
	allIntact := func() {
		admin.awaitHealth()
		contains(t, admin.must("audit", "verify"), "node ash: intact", "node birch: intact", "node cedar: intact", "0 missing")
	}
	allIntact()

	for _, damage := range []struct {
		stream, text string
		leads        bool
	}{{"LOG", `"middle"`, true}, {"OUTPUT", "said middle", false}} {
		node, followers := c.roles(admin.world)
		if !damage.leads {
			node = followers[0]
		}
		node.flip(damage.stream, damage.text)
		replica := filepath.Join(node.data, "replica")
		for round := range 2 { // while its memory hides the damage from reads, and after a restart
			got := admin.fails("failed on node "+node.name, "audit", "verify")
			contains(t, got.stderr, strings.ToLower(damage.stream), "move "+replica+" aside")
			if strings.Count(got.stdout, ": intact") != 2 {
				t.Errorf("the other two copies are intact, and it says:\n%s", got.stdout)
			}
			node.awaitProbe("/readyz", http.StatusServiceUnavailable)
			eventually(t, "another node leads, and names this one", func() bool {
				return admin.status().Node != node.name && strings.Contains(admin.cli("status").stderr, "node "+node.name+": its copy")
			})
			for range 4 { // Any copy may answer.
				contains(t, admin.must("replay", "--speed", "100", middle), "said middle")
			}
			admin.must("run", "say", "meanwhile")
			node.server.stop(syscall.SIGTERM)
			if round == 0 {
				node.server = node.service(node.flags...)
				eventually(t, "its copy can be checked", func() bool { return strings.Contains(admin.cli("audit", "verify").stdout, ": damaged") })
			}
		}
		contains(t, admin.must("audit", "verify"), "node "+node.name+": not checked")
		admin.fails("node "+node.name, "status")

		check(t, os.Rename(replica, replica+"."+damage.stream))
		bringUp(node)
		allIntact()
	}
}

func TestALeaderThatMeetsDamageInItsCopyHandsOver(t *testing.T) {
	w := newWorld(t, files{"justfile": recipes("say word:\n@echo said {{word}}")})
	w.commit()
	c := w.trio()
	bringUp(c.nodes...)
	admin := c.member("ada", "admin")
	c.worker("one")
	admin.trust()
	admin.must("run", "say", "middle")
	middle := admin.show("last").ID
	admin.must("run", "say", "late")

	// With both followers damaged, one of them leads next.
	whole, damaged := c.roles(admin.world)
	for _, n := range damaged {
		n.flip("LOG", `"middle"`)
		n.server.stop(syscall.SIGTERM)
		bringUp(n)
	}
	whole.server.stop(syscall.SIGTERM)
	eventually(t, "the damage is met", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, _ = admin.direct().Look(ctx, wire.Look{ID: middle}) // It is asked again until a whole copy is back.
		return damaged[0].exists(damaged[0].data+"/replica/damaged") && damaged[1].exists(damaged[1].data+"/replica/damaged")
	})
	admin.fails("damaged", "status")
	bringUp(whole)
	eventually(t, "the whole copy leads", func() bool { return admin.status().Node == whole.name })
	contains(t, admin.must("show", middle), "say middle")
	admin.must("run", "say", "afterwards")
}

func TestAClusterOutlivesItsLeadersFailingDisk(t *testing.T) {
	w := newWorld(t, files{"justfile": recipes("say word:\n@echo said {{word}}")})
	w.commit()
	c := w.trio()
	bringUp(c.nodes...)
	admin := c.member("ada", "admin")
	c.worker("one")
	admin.trust()
	admin.must("run", "say", "before")
	leader, followers := c.roles(admin.world)
	mend := failWrites(t, leader.server.cmd.Process.Pid, 0)
	eventually(t, "another node leads, and says why", func() bool {
		return strings.Contains(admin.cli("status").stderr, "node "+leader.name+": a write")
	})
	leader.awaitProbe("/readyz", http.StatusServiceUnavailable)
	if status, body := fetchURL(followers[0].url + "/readyz"); status != http.StatusOK || body != "degraded: cluster\n" {
		t.Errorf("a node that is well answers %d %s", status, body)
	}
	admin.must("run", "say", "meanwhile")
	mend()
	leader.awaitProbe("/readyz", http.StatusOK)
	admin.awaitHealth()
	contains(t, admin.must("audit", "verify"), "node "+leader.name+": intact", "2 intact")

	// The quorum now depends on the node that has healed.
	followers[0].server.stop(syscall.SIGTERM)
	admin.must("run", "say", "after")
}
