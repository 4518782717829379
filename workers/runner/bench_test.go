package runner_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/runclerk/runclerk/e2e/fixture"
)

func BenchmarkLoad2000Tasks(b *testing.B) {
	for file, format := range map[string]string{
		"justfile":  "# [allow-agent]\nt%d a:\n  echo \"{{a}}\" | tr a b\n",
		"mise.toml": "[tasks.t%d]\nusage = 'arg \"<a>\"'\nrun = 'echo \"$usage_a\" | tr a b'\n",
	} {
		b.Run(file, func(b *testing.B) {
			var config strings.Builder
			for i := range 2000 {
				fmt.Fprintf(&config, format, i)
			}
			w := newWorld(b, fixture.Files{file: config.String()})
			for b.Loop() {
				if got := len(w.mustLoad().Catalog.Tasks); got != 2000 {
					b.Fatalf("%d tasks", got)
				}
			}
		})
	}
}

func BenchmarkUnchanged50Configs(b *testing.B) {
	files := fixture.Files{"justfile": "a:\n", "mise.toml": "monorepo_root = true\n[monorepo]\nconfig_roots = ['pkg/*']\n"}
	for i := range 48 {
		files[fmt.Sprintf("pkg/%d/mise.toml", i)] = "[tasks]\nbuild = 'true'\n"
	}
	w := newWorld(b, files)
	time.Sleep(3 * time.Second) // a watch compares the content of files that are newer
	w.mustLoad()
	for b.Loop() {
		if !w.watch.Unchanged() {
			b.Fatal("changed")
		}
	}
}

func BenchmarkRun(b *testing.B) {
	w := newWorld(b, fixture.Files{"justfile": "j:\n  @true\n", "mise.toml": "[tasks]\nm = 'true'\n"})
	config := w.mustLoad()
	for _, t := range config.Catalog.Tasks {
		b.Run(t.Runner, func(b *testing.B) {
			for b.Loop() {
				if _, stderr, code := w.run(config, t.Name); code != 0 {
					b.Fatal(stderr)
				}
			}
		})
	}
}
