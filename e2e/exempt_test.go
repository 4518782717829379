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

func TestNoSymlinkPutsAnExemptFolderInPlaceOfTheProjectsOwn(t *testing.T) {
	w := newWorld(t, scriptedProject(""))
	w.write(files{".gitignore": "out/\n", "web/app/main.js": "", "public/index.html": "", "out/clone/.claude/settings.json": "{}"})
	check(t, os.Symlink("../out/clone", w.path("public/lib")))
	w.commit()
	s := w.scripter()
	s.works(`mv web old; ln -s out/clone link; mkdir new; ln -s ../out/clone new/app`)
	s.refuses(`ln -s out/clone web`, "web")
	s.refuses(`mv link web`, "web")
	s.refuses(`mv new web`, "web/app")

	r := s.works(`mv old web; ln -sfn ../out/clone public/lib; mv public www`)
	if len(r.Denials) > 0 || !w.exists("www/lib/.claude") {
		t.Errorf("the user's own link was not moved: %s", r.text)
	}
}

func TestTeamExemptsWhatALaptopDoes(t *testing.T) {
	c := returning(t, files{".gitignore": "out/\n", "app/vendor/portal/.vscode/tasks.json": "{}", "link/main.js": ""})
	said := c.alice.does(`mkdir -p vendor/x/y/.vscode out/.claude; : > .gitignore; rm -r link; ln -s vendor/x/y link
		echo new | tee vendor/x/y/.vscode/s.json app/vendor/portal/.vscode/tasks.json out/.claude/settings.json`).stderr
	_, held, _ := strings.Cut(said, "would run them: ")
	contains(t, held, "app/vendor/portal/.vscode/tasks.json", "out/.claude/settings.json", "link")
	if !c.exists("vendor/x/y/.vscode/s.json") || c.read("app/vendor/portal/.vscode/tasks.json") != "{}" || c.exists("link/.vscode") || c.exists("out/.claude") {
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
