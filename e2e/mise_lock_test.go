package e2e

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func TestAWorkerRefusesADownloadThatDiffersFromTheLock(t *testing.T) {
	c := newCrew(t, nil)
	c.write(files{
		"mise.toml": fmt.Sprintf("[tools]\n'http:hello' = { version = '1.2', %s }\n[tasks.greet]\nrun = 'hello'\n", c.publishHello()),
		"mise.lock": fmt.Sprintf("[[tools.'http:hello']]\nversion = '1.2.0'\n'platforms.linux-%s'.checksum = 'sha256:%064d'\n",
			strings.Replace(runtime.GOARCH, "amd64", "x64", 1), 0),
	})
	c.worker("one", "--allow", "ports")
	c.bob.trust()
	c.alice.fails("http:hello", "run", "greet")
	contains(t, c.alice.fails("", "install", "http:hello").stderr, "hecksum mismatch")
	if c.in(c.home).exists(".local/share/mise/installs/http-hello") {
		t.Error("the download was published")
	}
}
