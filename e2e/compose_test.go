package e2e

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
)

// A composeService is one service, as `docker-compose config` resolves it.
type composeService struct {
	Build               *struct{}
	Entrypoint, Command []string
	Environment         map[string]string
	Healthcheck         struct{ Test []string }
	Privileged          bool
	CapAdd              []string `json:"cap_add"`
	CapDrop             []string `json:"cap_drop"`
	Ports               []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes []struct{ Type, Source, Target string }
}

func composeServices(t *testing.T) map[string]composeService {
	t.Helper()
	cmd := exec.Command(testTool(t, "docker-compose/bin/docker-compose"), "config", "--format", "json")
	cmd.Dir, cmd.Stderr = fixture.Checkout(), os.Stderr
	out, err := cmd.Output()
	check(t, err)
	return decode[struct{ Services map[string]composeService }](t, string(out)).Services
}

func TestComposeKeepsToLoopbackAndLeastPrivilege(t *testing.T) {
	t.Parallel()
	services := composeServices(t)
	for _, name := range []string{"setup", "server", "worker-1", "worker-2", "prometheus", "grafana"} {
		s := services[name]
		if s.Privileged || len(s.CapAdd) > 0 || !slices.Contains(s.CapDrop, "ALL") || name != "setup" && len(s.Healthcheck.Test) == 0 {
			t.Errorf("%s has privileges, or no health check: %+v", name, s)
		}
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes a port on %q", name, port.HostIP)
			}
		}
		for _, volume := range s.Volumes {
			if _, err := os.Stat(volume.Source); volume.Type == "bind" && err != nil {
				t.Errorf("%s mounts what is not there: %v", name, err)
			}
		}
		for variable := range s.Environment {
			if (strings.Contains(variable, "PASSWORD") || strings.Contains(variable, "TOKEN")) && !strings.HasSuffix(variable, "_FILE") {
				t.Errorf("%s has a secret in %s", name, variable)
			}
		}
	}
}

// A container stands in for one: a folder with its volumes linked in, and ports of its own.
type container struct {
	*world
	composeService
	adapt func(string) string
}

func (w *world) container(name string, s composeService, server string) container {
	w.t.Helper()
	root := filepath.Join(w.root, "containers", name)
	for _, volume := range s.Volumes {
		source, target := filepath.Join(w.root, "volumes", volume.Source), filepath.Join(root, volume.Target)
		check(w.t, cmp.Or(os.MkdirAll(source, 0o755), os.MkdirAll(filepath.Dir(target), 0o755), os.Symlink(source, target)))
	}
	metrics := ownAddress(w.t)
	c := container{composeService: s, adapt: strings.NewReplacer(
		"/run/keys", root+"/run/keys", "server:8470", server, "127.0.0.1:8470", server, ":8470", server, "127.0.0.1:9470", metrics, ":9470", metrics,
	).Replace}
	c.world = w.in(root).with("RUNCLERK_HOME="+root+"/var/lib/runclerk", "HOME="+root+"/home/runclerk") // as the image sets them
	for variable, value := range s.Environment {
		c.world = c.with(variable + "=" + c.adapt(value))
	}
	c.own()
	return c
}

// process returns a command as the container would run it: with no way to gain a privilege.
func (c container) process(argv ...string) *exec.Cmd {
	words := []string{"--no-new-privs"}
	for _, word := range argv {
		words = append(words, c.adapt(word))
	}
	return c.program("setpriv", words...)
}

func (c container) up() {
	c.t.Helper()
	c.supervise(c.process(append([]string{c.binary}, c.Command...)...)).until("its health check passes", func() bool {
		return c.process(c.Healthcheck.Test[1:]...).Run() == nil
	})
}

func TestComposeServicesWorkAsProcesses(t *testing.T) {
	w := newWorld(t, files{"justfile": recipes("who:\n@id -u")})
	if os.Geteuid() == 0 {
		w.user = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0") // The certificate names this address alone.
	check(t, err)
	server := listener.Addr().String()
	containers := map[string]container{}
	for name, s := range composeServices(t) {
		if s.Build != nil {
			containers[name] = w.container(name, s, server)
		}
	}

	setup := containers["setup"]
	contains(t, checkoutFile(t, "ops/Dockerfile"), "ops/compose/setup.sh /usr/local/bin/"+setup.Entrypoint[0], "USER 10001")
	setup.write(files{"setup.sh": checkoutFile(t, "ops/compose/setup.sh")})
	var secrets []string
	for range 2 {
		if got := setup.finish(setup.process(append([]string{"./setup.sh"}, setup.Command...)...)); got.code != 0 {
			t.Fatalf("setup failed: %+v", got)
		}
		secrets = append(secrets, setup.read("run/keys/grafana/password")+setup.read("run/keys/worker-1/token"))
	}
	if len(secrets[0]) < 80 || secrets[0] != secrets[1] {
		t.Errorf("setup should make each secret once, and made %q", secrets)
	}
	checkServerCertificate(t, setup.path("run/keys/server"), setup.read("run/keys/server/ca.crt"))
	listener.Close()
	for _, name := range []string{"server", "worker-1", "worker-2"} {
		containers[name].up()
	}

	admin := w.with("RUNCLERK_SERVER=https://"+server, "RUNCLERK_CA_FILE="+setup.path("run/keys/server/tls.crt"),
		"RUNCLERK_TOKEN_FILE="+setup.path("run/keys/server/admin.token"))
	admin.trust()
	if uid := admin.must("run", "who"); uid == "0\n" || uid == "" {
		t.Errorf("the task ran as user %q", uid)
	}
	if workers, record := admin.status().Workers, admin.show("last"); len(workers) != 2 || record.Sandbox != "full" {
		t.Errorf("the workers are %+v, and the record %+v", workers, record)
	}
}

func checkServerCertificate(t *testing.T, dir, authority string) {
	t.Helper()
	pair, err := tls.LoadX509KeyPair(dir+"/tls.crt", dir+"/tls.key")
	check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(authority))
	if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "server"}); err != nil || pair.Leaf.IsCA {
		t.Errorf("the server's certificate is an authority: %t; it verifies: %v", pair.Leaf.IsCA, err)
	}
	if _, err := os.Stat(dir + "/ca.key"); err == nil {
		t.Error("the authority's key was kept")
	}
}

func TestComposeKeepsTheAuthorityThatClientsTrust(t *testing.T) {
	w := newWorld(t, files{"setup.sh": checkoutFile(t, "ops/compose/setup.sh"), "server/.keep": "", "worker-1/.keep": "", "worker-2/.keep": "", "grafana/.keep": ""})
	earlier := "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=runclerk -addext subjectAltName=DNS:server " +
		"-keyout server/tls.key -out server/tls.crt && cp server/tls.crt trusted.crt"
	if got := w.finish(w.program("sh", "-c", earlier+" && sh setup.sh .")); got.code != 0 {
		t.Fatalf("setup failed: %+v", got)
	}
	checkServerCertificate(t, w.path("server"), w.read("trusted.crt"))
}
