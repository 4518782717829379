package mise_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/egress"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/builtin"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/toolchain"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	os.Exit(m.Run())
}

// A world is a user's home with a project, and a loopback server that publishes tools. mise runs
// in the real sandbox, behind the real proxy.
type world struct {
	*testing.T
	runner.Host
	home, privateHome, store string
	level                    events.Level
	pool                     *sandbox.HelperPool
	server                   *httptest.Server
	served                   string // a repository that the server has at /.git
	execs                    atomic.Int64
}

func newWorld(t *testing.T, config fixture.Files) *world {
	t.Parallel()
	w := &world{T: t, home: files.Real(t.TempDir()), privateHome: t.TempDir(), served: t.TempDir(), level: events.SandboxFull, pool: sandbox.NewHelperPool(4)}
	t.Cleanup(w.pool.Close)
	w.server = httptest.NewServer(http.HandlerFunc(w.publish))
	t.Cleanup(w.server.Close)
	w.store = filepath.Join(w.home, ".local/share/mise")
	w.Host = runner.Host{
		Root: filepath.Join(w.home, "my projé"), Scratch: t.TempDir(),
		Env: wire.Env{"HOME": w.home, "PATH": fixture.Tools(t) + ":/usr/bin:/bin"},
	}
	w.Exec = func(ctx context.Context, call runner.Call) ([]byte, error) {
		w.execs.Add(1)
		var stdout, stderr bytes.Buffer
		code, err := w.start(ctx, call, &stdout, &stderr, nil)
		if err == nil && code != 0 {
			err = &runner.ExitError{Code: code, Stderr: stderr.String()}
		}
		return stdout.Bytes(), err
	}
	w.write(fixture.Files{"source.txt": "the project's code"})
	w.write(config)
	return w
}

// write adds files to the project. In them, ", TOOL" stands for the options of a tool on the server.
func (w *world) write(files fixture.Files) {
	options := `url = "URL/{{ version }}.tar.gz", version_list_url = "URL/versions", bin_path = "bin"`
	for name, content := range files {
		content = strings.ReplaceAll(strings.ReplaceAll(content, ", TOOL", ", "+options), "URL", w.server.URL)
		fixture.Write(w, w.Root, fixture.Files{name: content})
	}
}

var versions = []string{"1.1.0", "1.2.0", "1.2.5", "1.10.0", "2.0.0"}

func (w *world) publish(rw http.ResponseWriter, r *http.Request) {
	version := strings.TrimSuffix(r.URL.Path[1:], ".tar.gz")
	switch {
	case r.URL.Path == "/versions":
		fmt.Fprintln(rw, strings.Join(versions, "\n"))
	case slices.Contains(versions, version):
		script := "#!/bin/sh\necho hello " + version + "\n"
		zipped := gzip.NewWriter(rw)
		defer zipped.Close()
		archive := tar.NewWriter(zipped)
		defer archive.Close()
		_ = archive.WriteHeader(&tar.Header{Name: "bin/hello", Mode: 0o755, Size: int64(len(script))})
		fmt.Fprint(archive, script)
	case strings.HasPrefix(r.URL.Path, "/.git/"):
		git, _ := exec.LookPath("git")
		(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + w.served, "GIT_HTTP_EXPORT_ALL=1"}}).ServeHTTP(rw, r)
	default:
		http.NotFound(rw, r)
	}
}

func (w *world) start(ctx context.Context, call runner.Call, stdout, stderr io.Writer, proxy *egress.Proxy) (int, error) {
	tools := toolchain.Find(w.Env, w.Root)
	env := tools.Env
	env["MISE_USE_VERSIONS_HOST"] = "0"
	if w.level == events.SandboxLandlock {
		env["HOME"] = w.privateHome
	}
	view := sandbox.View{Level: w.level, Pins: call.Pins}
	view.Mounts = slices.Concat([]sandbox.Mount{{Path: env["HOME"], Source: w.privateHome, Writable: true}}, tools.Mounts, call.Mounts)
	if !call.ConfigOnly || w.level != events.SandboxFull {
		view.Mounts = append(view.Mounts, sandbox.Mount{Path: w.Root})
	}
	maps.Copy(env, call.Env)
	cmd := sandbox.Command{Argv: call.Argv, Env: env.List(), Dir: w.Root, Stdout: stdout, Stderr: stderr}
	if proxy != nil {
		cmd.Network, cmd.HostPorts = proxy, proxy.HostPorts()
	}
	result, err := w.pool.Run(ctx, view, cmd)
	return result.ExitCode, err
}

// runTo returns the function that Install runs an installer with.
func (w *world) runTo(output io.Writer) func(context.Context, runner.Call) (int, error) {
	return func(ctx context.Context, call runner.Call) (int, error) {
		return w.start(ctx, call, output, output, egress.New(egress.Config{Allow: []string{w.server.Listener.Addr().String()}}))
	}
}

func (w *world) load() *runner.Config {
	w.Helper()
	config, err := builtin.Runners().Load(w.Context(), w.Host, runner.Options{})
	if err != nil {
		w.Fatal(err)
	}
	return config
}

// realMise returns the user's own mise, outside the sandbox, trusting everything in the home.
func (w *world) realMise(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.Context(), filepath.Join(fixture.Tools(w), "mise"), args...)
	cmd.Dir = w.Root
	cmd.Env = append(w.Env.List(), "MISE_TRUSTED_CONFIG_PATHS="+w.home, "MISE_USE_VERSIONS_HOST=0", "MISE_DISABLE_UPDATE_WARNING=1", "MISE_AUTO_INSTALL=0")
	return cmd
}

func (w *world) userRuns(args ...string) string {
	w.Helper()
	var stderr bytes.Buffer
	cmd := w.realMise(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		w.Fatalf("mise %q: %v\n%s", args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}
