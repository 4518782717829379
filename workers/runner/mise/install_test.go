package mise_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner/mise"
)

// configure gives the project http:other, and http:hello with a script that runs as its installer.
func (w *world) configure(installer string) {
	w.write(fixture.Files{"mise.toml": fmt.Sprintf(`[tools]
"http:other" = { version = "1.1.0", TOOL }
"http:hello" = { version = "1.2", TOOL, postinstall = '''%s''' }
`, "true\n"+installer)})
}

// An outcome is all that came of an install.
type outcome struct {
	mise.Installed
	code   int
	err    error
	output string
}

func (w *world) install(name, version string) (o outcome) {
	var output bytes.Buffer
	o.Installed, o.code, o.err = mise.Install(w.Context(), w.Host, w.load(), w.level, wire.Tool{Name: name, Version: version}, w.runTo(&output))
	o.output = output.String()
	return o
}

func (w *world) mustInstall(name, request, version string) outcome {
	w.Helper()
	o := w.install(name, request)
	want := mise.Installed{Version: version, Path: filepath.Join(w.store, "installs", strings.ReplaceAll(name, ":", "-"), version)}
	if o.Installed != want || o.code != 0 || o.err != nil {
		w.Errorf("installing %s@%s: got %+v, want %+v", name, request, o, want)
	}
	return o
}

// snapshot describes every file and symlink under dir by its path.
func (w *world) snapshot(dir string) map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, dir+"/")
		if target, err := os.Readlink(path); err == nil {
			files[name] = "-> " + target
		} else if entry != nil && !entry.IsDir() {
			content := must(os.ReadFile(path))(w)
			files[name] = must(entry.Info())(w).Mode().String() + " " + string(content)
		}
		return err
	})
	return files
}

func (w *world) wantNoStaging() {
	w.Helper()
	if left, _ := os.ReadDir(filepath.Join(w.Scratch, "installs")); len(left) > 0 {
		w.Errorf("staging folders are left: %v", left)
	}
}

func TestInstallLeavesWhatMiseWould(t *testing.T) {
	for _, level := range []events.Level{events.SandboxFull, events.SandboxLandlock, events.SandboxOff} {
		t.Run(string(level), func(t *testing.T) {
			w := newWorld(t, nil)
			w.level = level
			w.configure("")
			w.mustInstall("http:hello", "1.2", "1.2.5")
			w.mustInstall("http:hello", "1.10.0", "1.10.0")
			w.mustInstall("http:hello", "1.1.0", "1.1.0")
			w.mustInstall("http:hello", "latest", "2.0.0")
			w.mustInstall("http:hello", "latest", "2.0.0")
			if again := w.mustInstall("http:hello", "1.2", "1.2.5"); again.output != "" {
				t.Errorf("an installed version ran an installer: %s", again.output)
			}
			w.wantNoStaging()
			if got := w.userRuns("exec", "--", "hello"); got != "hello 1.2.5" {
				t.Errorf("the user's mise runs %q", got)
			}
			dir := filepath.Join(w.store, "installs", "http-hello")
			ours := w.snapshot(dir)
			if err := os.RemoveAll(w.store); err != nil {
				t.Fatal(err)
			}
			w.userRuns("install", "http:hello@1.2.5", "http:hello@1.10.0", "http:hello@1.1.0", "http:hello@2.0.0")
			theirs := w.snapshot(dir)
			// mise quotes in another way, and keeps a tool's options only after some installs.
			for _, files := range []map[string]string{ours, theirs} {
				manifest, _, _ := strings.Cut(strings.ReplaceAll(files[".mise.backend.toml"], "'", `"`), "[opts]")
				files[".mise.backend.toml"] = strings.TrimSpace(manifest)
			}
			if diff := cmp.Diff(theirs, ours); diff != "" {
				t.Errorf("(-mise +ours):\n%s", diff)
			}
		})
	}
}

func TestInstallerChangesNothingElse(t *testing.T) {
	for _, level := range []events.Level{events.SandboxFull, events.SandboxLandlock} {
		t.Run(string(level), func(t *testing.T) {
			w := newWorld(t, nil)
			w.level = level
			w.configure("")
			w.userRuns("install", "http:other", "http:hello@2.0.0")
			w.configure(`set +e
cd "$MISE_DATA_DIR/installs"
http-other/1.1.0/bin/hello
for file in http-other/1.1.0/bin/hello http-hello/2.0.0/bin/hello http-other/.mise.backend.toml http-hello/.mise.backend.toml; do echo "# changed" >>$file; done
mkdir -p http-other/9.0.0/bin http-hello/9.0.0/bin node/22.0.0/bin ../plugins/http-hello/bin
touch http-other/9.0.0/bin/hello http-hello/9.0.0/bin/hello node/22.0.0/bin/node ../plugins/http-hello/bin/exec-env
for name in latest 2 3; do ln -sfn ./1.2.5 http-hello/$name; done
chmod 6777 http-hello/1.2.5/bin/hello
mkfifo http-hello/1.2.5/fifo
echo changed >"$HOME/left"
source='` + w.Root + `/source.txt'
cat "$source"
echo changed >"$source"
true`)
			want, project := w.snapshot(w.store), w.snapshot(w.Root)
			o := w.mustInstall("http:hello", "1.2", "1.2.5")
			if !strings.Contains(o.output, "hello 1.1.0") || strings.Contains(o.output, "the project's code") == (level == events.SandboxFull) {
				t.Errorf("the installer must find other tools, and at the full level no source: %s", o.output)
			}
			maps.Copy(want, map[string]string{
				"installs/http-hello/1.2.5/bin/hello": "-rwxr-xr-x #!/bin/sh\necho hello 1.2.5\n",
				"installs/http-hello/1.2":             "-> ./1.2.5",
				"installs/http-hello/1":               "-> ./1.2.5",
			})
			if diff := cmp.Diff(want, w.snapshot(w.store)) + cmp.Diff(project, w.snapshot(w.Root)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if _, err := os.Stat(filepath.Join(w.privateHome, "left")); err == nil {
				t.Error("the installer wrote the home that tasks use")
			}
		})
	}
}

func TestInstallsThatPublishNothing(t *testing.T) {
	for name, tt := range map[string]struct {
		level              events.Level
		version, installer string
		want               string // in the error, or in the output of a failure
	}{
		"no such version":  {events.SandboxFull, "7.0.0", "", "404"},
		"failed installer": {events.SandboxFull, "1.2", "echo it broke; exit 3", "it broke"},
		"two versions":     {events.SandboxFull, "1.2", `mkdir "$MISE_TOOL_INSTALL_PATH/../1.2.9"`, "2 versions"},
		"version a link":   {events.SandboxFull, "1.2.5", `rm -r "$MISE_TOOL_INSTALL_PATH"; ln -s /etc "$MISE_TOOL_INSTALL_PATH"`, "outside its folder"},
		"tool a link":      {events.SandboxFull, "1.2.5", `cd "$MISE_DATA_DIR/installs"; mv http-hello moved; ln -s moved http-hello`, "not installed"},
		"embedded path":    {events.SandboxLandlock, "1.2", `cd "$MISE_TOOL_INSTALL_PATH"; pwd >home`, "builds its path"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, nil)
			w.level = tt.level
			w.configure(tt.installer)
			o := w.install("http:hello", tt.version)
			if said := fmt.Sprint(o.err, o.output); o.code == 0 && o.err == nil || !strings.Contains(said, tt.want) {
				t.Errorf("got %+v, want %q", o, tt.want)
			}
			if left, _ := os.ReadDir(filepath.Join(w.store, "installs")); len(left) > 0 {
				t.Errorf("the store has %v", left)
			}
			w.wantNoStaging()
		})
	}
}

func TestOneNameCannotAddToAnother(t *testing.T) {
	w := newWorld(t, fixture.Files{"mise.toml": "[tools]\n'http:a-b' = { version = '1.1.0', TOOL }\n'http:a/b' = { version = '2.0.0', TOOL }\n"})
	w.mustInstall("http:a-b", "1.1.0", "1.1.0")
	before := w.snapshot(w.store)
	if o := w.install("http:a/b", "2.0.0"); !wire.Is(o.err, wire.Conflict) || !maps.Equal(before, w.snapshot(w.store)) {
		t.Errorf("got %+v", o)
	}
}

// A trigger calls a function when it is written a word.
type trigger struct {
	word string
	call func()
}

func (t trigger) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(t.word)) {
		t.call()
	}
	return len(p), nil
}

func TestCancelLeavesNothing(t *testing.T) {
	w := newWorld(t, nil)
	w.configure("echo $((6*7000)); sleep 600")
	fixture.Write(t, w.Scratch, fixture.Files{"installs/of a dead worker/store/file": ""})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	installed, code, err := mise.Install(ctx, w.Host, w.load(), w.level, wire.Tool{Name: "http:hello", Version: "1.2"}, w.runTo(trigger{"42000", cancel}))
	if left, _ := os.ReadDir(filepath.Join(w.store, "installs")); ctx.Err() == nil || code == 0 && err == nil || len(left) > 0 {
		t.Errorf("got %+v, %d, %v, and the store has %v", installed, code, err, left)
	}
	w.wantNoStaging()
}

func TestConcurrentInstallsAcrossFileSystems(t *testing.T) {
	w := newWorld(t, nil)
	w.Scratch = must(os.MkdirTemp("/dev/shm", "runclerk-test-"))(t)
	defer os.RemoveAll(w.Scratch)
	w.configure(`cd "$MISE_TOOL_INSTALL_PATH"; pwd >home; ln -s "$PWD/bin" link`)
	var wg sync.WaitGroup
	for _, version := range []string{"1.2.5", "1.2.5", "1.2.0", "1.2.5"} {
		wg.Go(func() { w.mustInstall("http:hello", version, version) })
	}
	wg.Wait()
	dir := filepath.Join(w.store, "installs", "http-hello")
	files := w.snapshot(dir)
	want := strings.Fields(".mise.backend.toml 1 1.2 1.2.0/bin/hello 1.2.0/home 1.2.0/link 1.2.5/bin/hello 1.2.5/home 1.2.5/link latest")
	if !slices.Equal(slices.Sorted(maps.Keys(files)), want) || files["latest"] != "-> ./1.2.5" || files["1.2.5/link"] != "-> "+dir+"/1.2.5/bin" {
		t.Errorf("got %q", files)
	}
	w.wantNoStaging()
}

func TestInstallBringsItsPlugin(t *testing.T) {
	w := newWorld(t, fixture.Files{
		"mise.toml": "[tool_alias]\ngreet = 'asdf:URL/.git'\n[tools]\ngreet = '1'\n",
	})
	fixture.Write(t, w.served, fixture.Files{
		"bin/list-all": "#!/bin/sh\necho 1.0.0\n",
		"bin/install":  "#!/bin/sh\nmkdir \"$ASDF_INSTALL_PATH/bin\"\ncp /bin/echo \"$ASDF_INSTALL_PATH/bin/greet\"\n",
	})
	for _, args := range []string{"init", "add .", "commit -m plugin"} {
		fixture.Git(t, w.served, strings.Fields(args)...)
	}
	w.mustInstall("greet", "1", "1.0.0")
	if got := w.userRuns("exec", "--", "greet", "hi"); got != "hi" {
		t.Errorf("got %q", got)
	}
}

func TestLockfileGivesTheVersionAlone(t *testing.T) {
	for _, level := range []events.Level{events.SandboxFull, events.SandboxLandlock, events.SandboxOff} {
		t.Run(string(level), func(t *testing.T) {
			platform := "linux-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
			w := newWorld(t, nil)
			w.level = level
			w.configure("")
			w.mustInstall("http:hello", "1.2.5", "1.2.5")
			w.write(fixture.Files{"mise.lock": "[[tools.'http:hello']]\nversion = '1.2.0'\nbackend = 'http:hello'\n" +
				"'platforms." + platform + "' = { url = 'URL/2.0.0.tar.gz' }\n"})
			project := w.snapshot(w.Root)
			w.mustInstall("http:hello", "1.2", "1.2.0")
			if !maps.Equal(project, w.snapshot(w.Root)) {
				t.Error("the project changed")
			}
			if got := w.userRuns("exec", "--", "hello"); got != "hello 1.2.0" {
				t.Errorf("got %q", got)
			}
		})
	}
}
