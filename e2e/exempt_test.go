package e2e

import (
	"os"
	"strings"
	"testing"
	"time"
)

func TestOnlyADependencyIsExemptUnderVendor(t *testing.T) {
	w := newWorld(t, scriptedProject(""))
	w.write(files{
		"app/vendor/portal/.vscode/tasks.json": "{}", "vendor/modules.txt": "", "vendor/x/y/.envrc": "",
		"rust/vendor/crate/.cargo-checksum.json": "", "rust/vendor/crate/.envrc": "",
	})
	w.commit()
	s := w.scripter()
	r := s.works(`rm -r vendor rust/vendor; mkdir -p vendor/x/y app/vendor/new/.vscode; touch vendor/x/y/.envrc app/vendor/modules.txt`)
	if len(r.Denials) > 0 {
		t.Errorf("got %s", r.text)
	}
	s.refuses(`echo x > app/vendor/portal/.vscode/tasks.json`, "app/vendor/portal/.vscode/tasks.json")
	s.refuses(`mkdir app/vendor/portal/.claude`, "app/vendor/portal/.claude")
	s.refuses(`mv -T app/vendor/new app/vendor/portal`, "app/vendor/portal/.vscode")
}

func TestATaskCannotExemptAFolder(t *testing.T) {
	top := newWorld(t, files{".gitignore": "out/\n", "app/.gitignore": "/gen/*\n!/gen/kept\n"})
	w := top.in("app")
	w.write(scriptedProject(""))
	top.commit()
	s := w.scripter()
	s.works(`mkdir -p new nested/a gen/kept; echo new/ > .gitignore; echo 'gen/' >> .gitignore; echo '*' > nested/.gitignore`)
	for _, folder := range []string{"new", "nested", "nested/a", "gen/kept"} {
		s.refuses("mkdir "+folder+"/.claude", folder+"/.claude")
	}
	if r := s.works(`mkdir -p out/a/.claude gen/a/.claude; touch out/a/.claude/settings.json`); len(r.Denials) > 0 {
		t.Errorf("got %s", r.text)
	}
	s.refuses(`mv out/a new/a`, "new/a/.claude")
	contains(t, s.works(`echo '!out/' >> .gitignore`).text, w.path("out/a/.claude"), "stopped git from ignoring it")

	w.git("add", ".gitignore")
	s.works(`mkdir new/.claude`)
}

func TestASymlinkBringsNothingOutOfAnExemptFolder(t *testing.T) {
	w := newWorld(t, scriptedProject(""))
	w.write(files{".gitignore": "out/\nlatest\n", "web/.vscode/tasks.json": "{}", "out/clone/.claude/settings.json": "{}"})
	w.commit()
	s := w.scripter()
	for _, c := range []struct{ before, script string }{
		{`true`, `ln -s out/clone link`},
		{`true`, `ln -s out link`},
		{`ln -s clone out/moved; ln -s out/clone out/link`, `mv out/link .`},
		{`ln -s node_modules/a link`, `mkdir -p node_modules/a/.github/hooks`},
		{`ln -s vendor link`, `mkdir -p vendor/a/.zed`},
		{`touch out/file; ln -s out/file link`, `rm out/file; mkdir out/file; ln -s ../clone out/file/inner`},
		{`ln -s way/out/clone link`, `ln -s . way`},
	} {
		if r := s.works(c.before); len(r.Denials) > 0 {
			t.Errorf("%s: got %s", c.before, r.text)
		}
		contains(t, s.works(c.script).text, w.path("link"), "symlink, which was removed")
		if _, err := os.Lstat(w.path("link")); err == nil {
			t.Fatalf("the link stays after %s; %s", c.before, c.script)
		}
	}

	s.works(`ln -s out/none mine`)
	check(t, os.Remove(w.path("mine")))
	check(t, os.Symlink("out/clone", w.path("mine")))
	r := s.works(`mkdir out/site; ln -s . out/site/self; ln -s out/site site; ln -s out/clone latest; ln -s web alias`)
	if len(r.Denials) > 0 || !w.exists("mine/.claude") || !w.exists("latest/.claude") || !w.exists("alias/.vscode") || !w.exists("site") {
		t.Errorf("a harmless link, or the user's own, is gone: %s", r.text)
	}
}

func TestTeamExemptsWhatALaptopDoes(t *testing.T) {
	c := returning(t, files{".gitignore": "out/\n", "app/vendor/portal/.vscode/tasks.json": "{}"})
	said := c.alice.does(`mkdir -p vendor/x/y/.vscode out/.claude; : > .gitignore; ln -s vendor/x/y link
		echo new | tee vendor/x/y/.vscode/s.json app/vendor/portal/.vscode/tasks.json out/.claude/settings.json`).stderr
	_, held, _ := strings.Cut(said, "would run them: ")
	contains(t, held, "app/vendor/portal/.vscode/tasks.json", "out/.claude/settings.json", "link")
	if !c.exists("vendor/x/y/.vscode/s.json") || c.read("app/vendor/portal/.vscode/tasks.json") != "{}" || c.exists("link") || c.exists("out/.claude") {
		t.Errorf("the wrong files came back: %s", said)
	}
}

func TestAConfigFileThatVanishesIsAChangeOfConfig(t *testing.T) {
	w := trustedWorld(t, files{"justfile": "import? 'local.just'\n" + recipes("ok:\n@true"), "local.just": ""})
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stop:
				return
			case <-time.After(3 * time.Millisecond):
				if os.Remove(w.path("local.just")) != nil {
					_ = os.WriteFile(w.path("local.just"), nil, 0o644) // The next round tries again.
				}
			}
		}
	}()
	defer func() { close(stop); <-stopped }()
	for range 20 {
		lacks(t, w.cli("run", "ok").stderr, "in the sandbox", "no such file")
	}
}
