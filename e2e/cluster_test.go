package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
)

func TestAClusterWithNoQuorumRefuses(t *testing.T) {
	w := newWorld(t, files{"justfile": recipes("say word:\n@echo {{word}}")})
	w.commit()
	c := w.trio()
	bringUp(c.nodes...)
	admin := c.member("ada", "admin")
	c.worker("worker", "--slots", "2")
	admin.trust()
	admin.must("push")
	for _, n := range c.nodes { // Any node serves its operator, and agents over HTTP.
		a := n.member("agent-"+n.name, "agent").httpAgent()
		contains(t, a.must("run_task", args{"project": "project", "task": "say", "args": []string{n.name}}).text, n.name)
		check(t, a.Close())
	}
	if !c.secretWasSeen() {
		t.Error("the cables cannot see a secret even without TLS")
	}

	// The leader is left alone, since it has most to unlearn. One node returns, with the wrong secret.
	leader, followers := c.roles(admin.world)
	for _, n := range followers {
		n.server.stop(syscall.SIGKILL)
	}
	stranger := followers[0]
	stranger.server = stranger.with("RUNCLERK_CLUSTER_SECRET=not the secret of the others").service(stranger.flags...)
	for _, n := range []*clusterNode{leader, stranger} {
		n.awaitProbe("/readyz", http.StatusServiceUnavailable)
		n.awaitProbe("/healthz", http.StatusOK) // Restarting it would not help.
	}
	var refusals sync.WaitGroup
	for _, ask := range []func() outcome{
		func() outcome { return admin.cli("run", "say", "unheard") },
		func() outcome { return leader.cli("token", "create", "late", "--role", "agent") },
	} {
		refusals.Go(func() {
			if got := ask(); got.code == 0 || !strings.Contains(got.stderr, "quorum") {
				t.Errorf("with no quorum: %+v", got)
			}
		})
	}
	refusals.Wait()
	contains(t, leader.server.log()+stranger.server.log(), "authentication error")

	stranger.server.stop(syscall.SIGTERM)
	bringUp(stranger)
	eventually(t, "the worker is back", func() bool { return len(admin.status().Workers) == 1 })
	contains(t, admin.must("run", "say", "heard"), "heard")
	if history := admin.history(); len(history) != len(c.nodes)+1 {
		t.Errorf("a refused command left a trace, or an accepted one none: %v", summaries(history))
	}
}

func TestAServerGrowsIntoAClusterWhoseNodesCanBeReplaced(t *testing.T) {
	w := newWorld(t, files{"justfile": recipes("say word:\n@echo {{word}}")})
	w.commit()
	single := w.team("--slots", "1")
	admin := single.member("ada", "admin")
	admin.trust()
	first := admin.await(admin.detach("say", "alone"), events.Succeeded)
	backup, early := filepath.Join(w.root, "backup"), filepath.Join(w.root, "early")
	check(t, os.WriteFile(early, []byte(admin.must("audit", "checkpoint")), 0o644))
	admin.must("backup", backup)
	single.server.stop(syscall.SIGTERM)

	c := w.trio()
	authority := c.secure()
	for _, n := range c.nodes {
		n.flags = append(n.flags, "--slots", "1")
	}
	founder := c.nodes[1]
	founder.must("restore", backup)
	bringUp(c.nodes...)
	admin = admin.withURLs(c.nodes...)
	admin.world = admin.with(authority)
	contains(t, admin.must("run", "say", "together"), "together")

	// In the end no disk is left that was there when those two ran.
	for _, n := range []*clusterNode{founder, c.nodes[0], c.nodes[2]} {
		n.server.stop(syscall.SIGKILL)
		check(t, os.Rename(n.data, n.data+"-dead"))
		bringUp(n)
		contains(t, admin.must("logs", first.ID), "alone")
	}
	contains(t, admin.must("rerun", first.ID), "alone") // It needs the snapshot and the private values.
	contains(t, admin.must("audit", "verify", "--checkpoint", early), "0 missing, 0 altered")
	if history := admin.history("--status", "succeeded"); len(history) != 3 {
		t.Errorf("three tasks ran, and the history has %v", summaries(history))
	}
	if c.secretWasSeen() {
		t.Error("the routes carried the secret in the clear")
	}

	founder.server.stop(syscall.SIGTERM)
	founder.fails("belongs to a node of a cluster", "serve", "--listen", ownAddress(t), "--slots", "0")
	// The single server's directory has gone its own way.
	stale := founder.with("RUNCLERK_HOME=" + single.data).service(founder.flags...)
	eventually(t, "it is turned away", func() bool { return strings.Contains(stale.log(), "has a log of its own") })
}

func TestServeRefusesAnUnsafeCluster(t *testing.T) {
	w := newWorld(t, nil)
	serve := func(listen string, peers ...string) []string {
		return []string{"serve", "--slots", "0", "--listen", ownAddress(t), "--node", "ash", "--cluster-listen", listen, "--peers", strings.Join(peers, ",")}
	}
	own, other := ownAddress(t), ownAddress(t)
	w.fails("RUNCLERK_CLUSTER_SECRET", serve(own, other, ownAddress(t))...)
	w = w.with("RUNCLERK_CLUSTER_SECRET=" + clusterSecret)
	w.fails("three nodes", serve(own, other)...)
	w.fails("--tls-cert", serve(":8471", other, ownAddress(t))...) // It is refused before it listens.
}

// secure gives the nodes a certificate, and returns the variable by which a client trusts it.
func (c *trio) secure() string {
	t := c.t
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}} // the cables'
	for _, n := range c.nodes {
		u, err := url.Parse(n.url)
		check(t, err)
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(u.Hostname()))
	}
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	both := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	path, roots := filepath.Join(c.root, "nodes.pem"), x509.NewCertPool()
	check(t, os.WriteFile(path, both, 0o600))
	roots.AppendCertsFromPEM(both)
	authority := "RUNCLERK_CA_FILE=" + path
	for _, n := range c.nodes {
		n.world, n.flags = n.with(authority), append(n.flags, "--tls-cert", path, "--tls-key", path)
		n.url = strings.Replace(n.url, "http", "https", 1)
		n.https = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}}
	}
	return authority
}
