package e2e

import (
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A service is a process that runs until the test stops it, or ends.
type service struct {
	t      *testing.T
	cmd    *exec.Cmd
	output string // the file that has all it printed
	exited chan struct{}
}

// service starts a runclerk command.
func (w *world) service(args ...string) *service {
	w.t.Helper()
	return w.supervise(w.command(args...))
}

func (w *world) supervise(cmd *exec.Cmd) *service {
	w.t.Helper()
	output, err := os.CreateTemp(w.root, "service-*.log")
	check(w.t, err)
	defer output.Close()
	s := &service{t: w.t, cmd: cmd, output: output.Name(), exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = output, output
	check(w.t, cmd.Start())
	go func() {
		defer close(s.exited)
		_ = cmd.Wait() // stop returns the exit code.
	}()
	w.t.Cleanup(func() {
		s.stop(syscall.SIGKILL)
		if strings.Contains(s.log(), "panic") {
			w.t.Errorf("%v panicked", cmd.Args)
		}
		if w.t.Failed() {
			w.t.Logf("%v:\n%.20000s", cmd.Args, s.log())
		}
	})
	return s
}

func (s *service) log() string {
	content, _ := os.ReadFile(s.output)
	return string(content)
}

func (s *service) signal(signal syscall.Signal) { _ = s.cmd.Process.Signal(signal) } // It may have exited.

// stop sends a signal, and returns the exit code.
func (s *service) stop(signal syscall.Signal) int {
	s.signal(signal)
	<-s.exited
	return s.cmd.ProcessState.ExitCode()
}

// until waits for a condition, and fails the test if the service exits first.
func (s *service) until(what string, condition func() bool) {
	s.t.Helper()
	eventually(s.t, what, func() bool {
		select {
		case <-s.exited:
			s.t.Fatalf("%v exited before %s", s.cmd.Args, what)
		default:
		}
		return condition()
	})
}

// ownAddresses counts the loopback addresses that have been handed out.
var ownAddresses struct {
	sync.Mutex
	n int
}

// ownAddress returns a free port on a loopback address that nothing else of these tests uses, so
// that the port stays free while its server restarts.
func ownAddress(t *testing.T) string {
	t.Helper()
	ownAddresses.Lock()
	defer ownAddresses.Unlock()
	ownAddresses.n++
	ip := net.IPv4(127, byte(1+os.Getpid()%250), byte(ownAddresses.n/250), byte(1+ownAddresses.n%250))
	listener, err := net.Listen("tcp", net.JoinHostPort(ip.String(), "0"))
	check(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// fetchURL returns the status and the body of a GET, or zero if nothing answers.
func fetchURL(url string) (status int, body string) {
	resp, err := http.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	content, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(content)
}

// A team is a server. Its world is the operator's shell, on the server's own data directory.
type team struct {
	*world
	url    string
	flags  []string
	server *service
}

// team starts a server with no worker of its own, unless the flags say otherwise.
func (w *world) team(flags ...string) *team {
	w.t.Helper()
	address := ownAddress(w.t)
	tm := &team{world: w, url: "http://" + address, flags: append([]string{"serve", "--listen", address, "--slots", "0"}, flags...)}
	tm.start()
	return tm
}

// start starts the server, or starts it again.
func (tm *team) start() {
	tm.t.Helper()
	tm.server = tm.service(tm.flags...)
	tm.server.until("the server is ready", func() bool {
		status, _ := fetchURL(tm.url + "/readyz")
		return status == http.StatusOK
	})
}

// A member is the shell of a token's holder: in the project's folder, with a data directory of its own.
type member struct {
	*world
	url, token string
}

func (tm *team) member(name, role string, flags ...string) member {
	tm.t.Helper()
	token := strings.TrimSpace(tm.must(append([]string{"token", "create", name, "--role", role}, flags...)...))
	data := filepath.Join(tm.root, "data-"+name)
	w := tm.with("RUNCLERK_SERVER="+tm.url, "RUNCLERK_TOKEN="+token, "RUNCLERK_HOME="+data)
	w.data = data
	return member{w, tm.url, token}
}

// worker starts a worker with a token of this name, and returns once it has claimed.
func (tm *team) worker(name string, flags ...string) *service {
	tm.t.Helper()
	return tm.member(name, "worker").startWorker(flags...)
}

func (m member) startWorker(flags ...string) *service {
	m.t.Helper()
	s := m.in(m.root).service(append([]string{"worker"}, flags...)...)
	s.until("the worker is ready", func() bool { return strings.Contains(s.log(), "ready") })
	return s
}

// RoundTrip adds the member's token.
func (m member) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+m.token)
	return http.DefaultTransport.RoundTrip(r)
}

// httpAgent connects over Streamable HTTP.
func (m member) httpAgent() agent {
	m.t.Helper()
	return connect(m.t, &mcp.StreamableClientTransport{Endpoint: m.url + "/mcp", HTTPClient: &http.Client{Transport: m}}, nil)
}
