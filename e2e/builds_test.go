package e2e

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
)

func tarball(t *testing.T, all files) string {
	var b bytes.Buffer
	zipped := gzip.NewWriter(&b)
	archive := tar.NewWriter(zipped)
	for name, content := range all {
		check(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		fmt.Fprint(archive, content)
	}
	check(t, archive.Close())
	check(t, zipped.Close())
	return b.String()
}

// packageRegistry serves files on the loopback, with their own address in place of ADDRESS.
func packageRegistry(t *testing.T, all files) string {
	return hostServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, ok := all[r.URL.Path]; !ok {
			http.NotFound(w, r)
		} else if strings.HasPrefix(content, "{") {
			fmt.Fprint(w, strings.ReplaceAll(content, "ADDRESS", r.Host))
		} else {
			fmt.Fprint(w, content)
		}
	}))
}

// withProgram puts the folder of one of the machine's programs on the world's PATH.
func (w *world) withProgram(name string) *world {
	w.t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		w.t.Fatalf("%s is missing: `make test` needs Go and npm, and installs the rest", name)
	}
	return w.with("PATH=" + binDir + ":" + filepath.Dir(path) + ":/usr/bin:/bin")
}

func goSetting(t *testing.T, name string) string {
	out, err := exec.Command("go", "env", name).Output()
	check(t, err)
	return strings.TrimSpace(string(out))
}

// firstBuild does what a new user does: one `runclerk trust` with yes to each question, then the
// task. The second run must need nothing from the registry.
func (w *world) firstBuild(registry, script string) scripter {
	w.t.Helper()
	if screen, ok := w.atTerminal("y\ny\n", "trust"); !ok {
		w.t.Fatal(screen)
	}
	s := w.scripter()
	if r := s.works(script); !hostIn(r.Record, registry).Allowed || len(r.Hosts) != 1 {
		w.t.Errorf("the first build reached %+v", r.Hosts)
	}
	if r := s.works(script); len(r.Hosts) > 0 {
		w.t.Errorf("the second build reached %+v", r.Hosts)
	}
	return s
}

func TestBuildWithGo(t *testing.T) {
	var module bytes.Buffer
	archive := zip.NewWriter(&module)
	for name, content := range (files{"go.mod": "module example.test/dep\n", "dep.go": "package dep\nconst Network = `tcp`\n"}) {
		file, err := archive.Create("example.test/dep@v1.0.0/" + name)
		check(t, err)
		fmt.Fprint(file, content)
	}
	check(t, archive.Close())
	const at = "/example.test/dep/@v/v1.0.0"
	registry := packageRegistry(t, files{at + ".zip": module.String(), at + ".mod": "module example.test/dep\n", at + ".info": `{"Version":"v1.0.0"}`})

	// The machine's build cache spares compiling the standard library.
	cache := goSetting(t, "GOCACHE")
	project := scriptedProject(fmt.Sprintf("[defaults]\nenv = ['GOCACHE']\nwrite = [%q]\n", cache))
	maps.Copy(project, files{
		"go.mod": "module example.test/m\ngo 1.22\nrequire example.test/dep v1.0.0\n",
		"m_test.go": `package m
import ("net"; "testing"; "example.test/dep")
func TestLocalhost(t *testing.T) {
	l, err := net.Listen(dep.Network, "localhost:0")
	if err == nil { _, err = net.Dial(dep.Network, l.Addr().String()) }
	if err != nil { t.Fatal(err) }
}`,
	})
	w := newWorld(t, project).withProgram("go").with("GOPROXY=http://"+registry, "GOSUMDB=off", "GOCACHE="+cache)
	s := w.firstBuild(registry, `CGO_ENABLED=0 go test -mod=mod -vet=off -count=1`)

	for _, script := range []string{`probe get http://` + registry + at + `.mod`, `probe tcp ` + registry} {
		s.policy("")
		r := s.try(script)
		s.grantFrom(r, "network")
		contains(t, r.text, `network = ["registries"]`)
		s.works(script)
	}
}

func TestBuildWithNpm(t *testing.T) {
	registry := packageRegistry(t, files{
		"/dep":     `{"name":"dep","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"dep","version":"1.0.0","dist":{"tarball":"http://ADDRESS/dep.tgz"}}}}`,
		"/dep.tgz": tarball(t, files{"package/package.json": `{"name":"dep","version":"1.0.0"}`, "package/index.js": "module.exports = 42"}),
	})
	project := scriptedProject("")
	maps.Copy(project, files{
		"package.json":   `{"dependencies":{"dep":"1.0.0"},"scripts":{"test":"node test.js"}}`,
		"test.js":        `require("assert").equal(require("dep"), 42)`,
		".npmrc":         "audit=false\nupdate-notifier=false\nprefer-offline=true\n",
		"../home/.npmrc": "registry=http://" + registry + "/\n//" + registry + "/:_authToken=private-token\n",
	})
	s := newWorld(t, project).withProgram("npm").firstBuild(registry, `rm -rf node_modules; npm install; npm test`)
	s.denied(`{ env; cat ~/.npmrc; } | grep private-token`)
}

func TestBuildWithCargo(t *testing.T) {
	crate := tarball(t, files{"dep-1.0.0/Cargo.toml": "[package]\nname = 'dep'\nversion = '1.0.0'\n", "dep-1.0.0/src/lib.rs": "pub const ANSWER: u8 = 42;"})
	registry := packageRegistry(t, files{
		"/config.json":           `{"dl":"http://ADDRESS/dl"}`,
		"/3/d/dep":               fmt.Sprintf(`{"name":"dep","vers":"1.0.0","deps":[],"features":{},"cksum":"%x"}`, sha256.Sum256([]byte(crate))),
		"/dl/dep/1.0.0/download": crate,
	})
	project := scriptedProject("")
	maps.Copy(project, files{
		"Cargo.toml":                 "[package]\nname = 'm'\nedition = '2021'\n[dependencies]\ndep = { version = '1', registry = 'own' }\n",
		"src/lib.rs":                 "#[test] fn answer() { assert_eq!(dep::ANSWER, 42) }",
		"../home/.cargo/config.toml": "[registries.own]\nindex = 'sparse+http://" + registry + "/'\n",
	})
	w := newWorld(t, project).withProgram(filepath.Join(fixture.Checkout(), ".tools/rust/bin/cargo"))
	w.firstBuild(registry, `cargo test --lib | grep '1 passed'`)
}

func TestBuildOfRunclerkItself(t *testing.T) {
	// The module cache is laid out as a module proxy is.
	modules := hostServer(t, http.FileServerFS(os.DirFS(filepath.Join(goSetting(t, "GOMODCACHE"), "cache/download"))))
	w := newWorld(t, nil).withProgram("go").with("GOPROXY=http://"+modules, "GOSUMDB=off").in(fixture.Checkout())
	if review := w.must("trust", "--yes"); strings.Contains(review, "names no task") {
		t.Error(review)
	}
	contains(t, w.must("run", "test", "./workers/redact"), "ok", "workers/redact")
}
