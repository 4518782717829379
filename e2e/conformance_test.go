//go:build conformance

package e2e

import (
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
)

// TestConformance runs those scenarios of the official MCP suite that need none of its own tools.
// `make conformance` gets the suite, and the Node that it needs.
func TestConformance(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes("ok:\n@echo ok")})
	c.worker("one")
	c.bob.trust()
	c.alice.must("push")
	target, err := url.Parse(c.url)
	check(t, err)
	// The suite can send no token. This adds one, and leaves Host and Origin as they came.
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = c.alice
	front := httptest.NewServer(proxy)
	defer front.Close()

	tools := filepath.Join(fixture.Checkout(), ".tools")
	for version, scenarios := range map[string]string{
		"2026-07-28": "tools-list resources-list caching http-header-validation dns-rebinding-protection sep-2164-resource-not-found server-sse-multiple-streams server-stateless",
		"2025-11-25": "server-initialize ping tools-list resources-list dns-rebinding-protection",
	} {
		for scenario := range strings.FieldsSeq(scenarios) {
			t.Run(version+"/"+scenario, func(t *testing.T) {
				results := t.TempDir()
				ran := c.finish(c.program(filepath.Join(tools, "nodejs/bin/node"), filepath.Join(tools, "conformance/node_modules/.bin/conformance"),
					"server", "--url", front.URL+"/mcp", "--spec-version", version, "--scenario", scenario, "--output-dir", results))
				paths, _ := filepath.Glob(filepath.Join(results, "*", "checks.json"))
				if len(paths) != 1 {
					t.Fatalf("it left no results: %+v", ran)
				}
				content, err := os.ReadFile(paths[0])
				check(t, err)
				counts := map[string]int{}
				for _, result := range decode[[]struct{ ID, Status, ErrorMessage string }](t, string(content)) {
					if strings.HasPrefix(result.ErrorMessage, "Not testable: server does not list the diagnostic tool") {
						result.Status = "NEEDS THE SUITE'S TOOLS"
					}
					counts[result.Status]++
					if result.Status == "FAILURE" || result.Status == "WARNING" {
						t.Errorf("%s: %s: %s", result.ID, result.Status, result.ErrorMessage)
					}
				}
				t.Log(counts)
				if counts["SUCCESS"] == 0 {
					t.Error("it passed no check")
				}
			})
		}
	}
}
