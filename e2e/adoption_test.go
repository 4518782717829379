package e2e

import "testing"

// A project that has never heard of runclerk has a justfile with no recipe marked.
func TestAdoptingAnUnmarkedJustfile(t *testing.T) {
	const advice = `allow = ["build", "test"]`
	w := newWorld(t, files{"justfile": "build:\n  @echo built\ntest: build\n"})
	contains(t, w.cli("list").stderr, advice)
	contains(t, w.must("trust", "--yes"), advice)
	contains(t, decode[struct{ Next string }](t, w.agent().must("list", nil).text).Next, advice)

	w.write(files{"runclerk.toml": advice + "\n[tasks.build]\nconcurrency = 'artifacts'\n[tasks.test]\npool = 'large'\n"})
	contains(t, w.must("trust", "--yes"), "  test\n      concurrency: artifacts\n      pool: large\n")
	contains(t, w.must("run", "test"), "built")
}
