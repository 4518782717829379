package mise_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events"
)

// lockOf returns a lock file that gives version 1.2.5 the checksum and the URL of a version.
func (w *world) lockOf(version string) string {
	download := httptest.NewRecorder()
	w.publish(download, httptest.NewRequest(http.MethodGet, "/"+version+".tar.gz", nil))
	return fmt.Sprintf("[[tools.'http:hello']]\r\nversion = '1.2.5'\r\n[tools.'http:hello'.'platforms.linux-%s']\r\nchecksum = 'sha256:%x'\r\nurl = 'URL/%s.tar.gz'\r\n",
		strings.Replace(runtime.GOARCH, "amd64", "x64", 1), sha256.Sum256(download.Body.Bytes()), version)
}

func (w *world) wantRefusal(o outcome, why string) {
	w.Helper()
	if said := fmt.Sprint(o.err, o.output); o.code == 0 && o.err == nil || !strings.Contains(said, why) {
		w.Errorf("got %+v, want %q", o, why)
	}
	if left, _ := filepath.Glob(filepath.Join(w.store, "installs/*/*/bin/hello")); len(left) > 0 {
		w.Errorf("the store has %v", left)
	}
	w.wantNoStaging()
}

func TestLockedChecksumIsChecked(t *testing.T) {
	for _, level := range []events.Level{events.SandboxFull, events.SandboxLandlock, events.SandboxOff} {
		t.Run(string(level), func(t *testing.T) {
			w := newWorld(t, nil)
			w.level = level
			w.configure("")
			// By its own URL this lock would be right, and would put another version's files in the store.
			w.write(fixture.Files{"mise.lock": w.lockOf("2.0.0")})
			w.wantRefusal(w.install("http:hello", "1.2"), "hecksum mismatch")

			w.write(fixture.Files{"mise.lock": strings.Replace(w.lockOf("1.2.5"), "1.2.5.tar", "2.0.0.tar", 1)})
			project := w.snapshot(w.Root)
			w.mustInstall("http:hello", "1.2", "1.2.5")
			w.mustInstall("http:hello", "latest", "2.0.0")
			if got := w.userRuns("exec", "--", "hello"); got != "hello 1.2.5" || !maps.Equal(project, w.snapshot(w.Root)) {
				t.Errorf("got %q, or the project changed", got)
			}
		})
	}
}

func TestNoWayAroundALockedChecksum(t *testing.T) {
	const config = "[tools]\n'http:hello' = { version = '1.2.5', TOOL }\n"
	for name, tt := range map[string]struct{ config, lock, request string }{
		"another request":    {"mise.toml", "mise.lock", "1.2"},
		"config in a folder": {".config/mise/config.toml", ".config/mise/mise.lock", "1.2.5"},
		"local config":       {"mise.local.toml", "mise.local.lock", "1.2.5"},
		"global config":      {"../.config/mise/config.toml", "../.config/mise/mise.lock", "1.2.5"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, fixture.Files{"mise.toml": ""})
			w.write(fixture.Files{tt.config: config, tt.lock: w.lockOf("2.0.0")})
			w.wantRefusal(w.install("http:hello", tt.request), "hecksum mismatch")
		})
	}
	t.Run("broken lock", func(t *testing.T) {
		w := newWorld(t, fixture.Files{"mise.toml": config, "mise.lock": "<<<<<<< HEAD\n"})
		w.wantRefusal(w.install("http:hello", "1.2.5"), "mise.lock cannot be read")
	})
}
