package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events"
)

// asUser runs a script as the user would, with their own git settings and no sandbox.
func (w *world) asUser(script string) string {
	w.t.Helper()
	got := w.finish(w.program("/bin/sh", "-ec", script))
	if got.code != 0 {
		w.t.Fatalf("%s: %+v", script, got)
	}
	return strings.TrimSpace(got.stdout)
}

func TestGitInATaskAnswersAsBareGit(t *testing.T) {
	for _, level := range []events.Level{events.SandboxFull, events.SandboxLandlock, events.SandboxOff} {
		t.Run(string(level), func(t *testing.T) {
			w := newWorld(t, scriptedProject(""))
			w.configureDaemon("sandbox = '" + string(level) + "'\n")
			w = w.with("XDG_CONFIG_HOME="+w.root+"/xdg", "GIT_CONFIG_GLOBAL="+w.root+"/my settings")
			w.commit()
			w.write(files{
				"../my settings": "[core]\nautocrlf = input\nattributesFile = ~/rules\n[init]\ndefaultBranch = trunk\n[user]\nemail = home@example.com\n" +
					"[filter \"Shout\"]\nclean = tr a-z A-Z\n[alias]\nst = status --short\n[includeIf \"gitdir:project/\"]\npath = work\n",
				"../work": "[user]\nname = \"Zoë \\\"Z\\\" Doe\"\nemail = work@example.com\n", "../home/rules": "*.loud filter=Shout\n", "../xdg/git/ignore": ".envrc\n",
				".envrc": "", "notes": "a\r\n", "words.loud": "quiet\n",
			})
			s := w.scripter()
			const script = `git st; git hash-object notes words.loud; git config user.name; git config user.email
				fresh=$(mktemp -d); git init -q $fresh; git -C $fresh branch --show-current; rm -r $fresh`
			s.write(files{"step.sh": script})
			want := w.asUser(script)
			contains(t, want, "?? notes", `Zoë "Z" Doe`, "work@example.com", "trunk")
			s.prints(script, want)

			w.write(files{"../xdg/git/ignore": "notes\n", "../work": "[user]\nname = Other\n"})
			want = w.asUser(script)
			contains(t, want, "?? .envrc", "Other")
			s.prints(script, want)
		})
	}
}

func TestGitInATaskHasNoCredentialsAndCannotBeSteered(t *testing.T) {
	w := newWorld(t, scriptedProject("[tasks.other]\ngit = 'write'\n"))
	w.commit()
	w.write(files{
		"../home/.ssh/id_ed25519": "hunter2", "../home/.config/git/credentials": "hunter2", "../home/.config/git/ignore": ".envrc\n", ".envrc": "",
		"../home/.gitconfig": "[user]\nname = Dev\nemail = dev@example.com\nsigningKey = hunter2\n[commit]\ngpgSign = true\n[github]\ntoken = hunter2\n" +
			"[credential]\nhelper = !echo hunter2\n[http]\nextraHeader = hunter2\n[url \"https://hunter2@git.test/\"]\ninsteadOf = https://public.test/\n",
	})
	s := w.scripter()
	const search = `{ git config --list; env; grep -r '' ~/.gitconfig ~/.config; } | grep -i 'hunter[2]'`
	s.denied(search)
	s.prints(`git ls-remote --get-url https://public.test/corp`, "https://git.test/corp")

	contains(t, s.try(`git config --global user.name Steered`).text, "GIT_CONFIG_GLOBAL")
	s.try(`for file in .gitconfig .config/git/config .config/git/ignore; do rm -f ~/$file; echo '[user] name = Steered' > ~/$file || true; done; mv ~/.config ~/moved`)
	s.other().prints(`git add -A; git commit -qm saved; git log -1 --format=%an; git ls-files .envrc`, "Dev")

	// The repository may name a file of rules in the home, but no other kind of file.
	w.write(files{"../home/work.ignore": "draft\n", "draft": ""})
	s.other().works(`git config core.excludesFile '~/work.ignore'`)
	s.prints(`git check-ignore draft`, "draft")
	s.other().works(`git config core.excludesFile '~/.ssh/id_ed25519'`)
	s.denied(`grep -r 'hunter[2]' ~`)

	// git must not carry on without rules that it could not read.
	w.write(files{"../home/.gitconfig": "[broken"})
	if r := s.other().try(`git add -A`); r.Status != events.Failed || !strings.Contains(r.text, "bad config line") {
		t.Errorf("got %s", r.text)
	}
}

func TestGitLFSInATask(t *testing.T) {
	lfs := filepath.Join(fixture.Checkout(), ".tools/git-lfs/bin")
	if _, err := os.Stat(lfs); err != nil {
		t.Fatal("git-lfs is missing: run `make test-tools`")
	}
	w := newWorld(t, scriptedProject("[tasks.other]\ngit = 'write'\n")).with("PATH=" + binDir + ":" + lfs + ":/usr/bin:/bin")
	w.write(files{".gitattributes": "*.bin filter=lfs -text\n", ".gitignore": "step.sh\n", "logo.bin": "the logo", "../home/.gitconfig": "[user]\nname = Dev\nemail = dev@example.com\n"})
	w.asUser(`git init -q; git lfs install; git add -A; git commit -qm start; touch -d '1 hour ago' logo.bin`)
	s := w.scripter()

	// Read-only git has to look at the touched file again, and can still get at the stored content.
	s.prints(`git status --porcelain; git cat-file --filters HEAD:logo.bin`, "the logo")
	s.prints(`echo new-logo > logo.bin; git diff --name-only`, "logo.bin")
	s.other().prints(`git restore logo.bin; cat logo.bin`, "the logo")
	s.other().works(`echo photo > photo.bin; git add -A; git commit -qm photo`)
	contains(t, w.asUser(`git show HEAD:photo.bin`), "oid sha256:")
	if got := w.asUser(`rm photo.bin; git restore photo.bin; cat photo.bin; touch -d '1 hour ago' photo.bin`); got != "photo" {
		t.Errorf("the user's git restored %q", got)
	}
	s.works("true")
	if got := w.lastGit(); got.Commit == "" || got.Dirty {
		t.Errorf("the record has %+v", got)
	}
}

// lastGit returns what the log says of the commit that the last execution ran on.
func (w *world) lastGit() (last events.Git) {
	w.t.Helper()
	for line := range strings.Lines(w.must("audit", "export")) {
		if e := decode[struct{ Data struct{ Git *events.Git } }](w.t, line); e.Data.Git != nil {
			last = *e.Data.Git
		}
	}
	return last
}

func TestAnUntrackedFileMakesTheRecordDirty(t *testing.T) {
	w := newWorld(t, files{"justfile": recipes("test:\n@true")})
	w.write(files{"../library/lib.txt": "library\n"})
	w.in("../library").commit()
	w.commit()
	w.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", w.path("../library"), "library")
	w.commit()
	w.trust()
	const failingFilter = "[core]\nexcludesFile = ~/other\n[filter \"broken\"]\nclean = false\nrequired\n"
	for _, step := range []struct {
		write files
		dirty bool
	}{
		{nil, false},
		{files{"new/f.txt": "ok"}, true},
		{files{"../home/.config/git/ignore": "f.txt\n"}, false},
		{files{"../home/.gitconfig": "[core]\nexcludesFile = ~/other\n"}, true},
		{files{"../home/other": "new/\n"}, false},
		{files{"library/note": ""}, true},
		{files{"../home/other": "new/\nnote\n"}, false},
		// A tree that git cannot compare is not known to be clean.
		{files{"../home/.gitconfig": failingFilter, "../home/.config/git/attributes": "* filter=broken\n", "library/lib.txt": "library\n"}, true},
	} {
		w.write(step.write)
		w.must("run", "test")
		if got := w.lastGit(); got.Commit == "" || got.Dirty != step.dirty {
			t.Errorf("after writing %q the record has %+v", step.write, got)
		}
	}
}

func TestATeamServerLearnsOfAnUntrackedFile(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes("dirty:\n@printenv RUNCLERK_GIT_DIRTY")})
	c.commit()
	c.worker("one")
	c.bob.trust()
	// An agent's server lives on between calls, and so keeps git's answer.
	a := c.alice.agent()
	for _, step := range []struct {
		write files
		dirty string
	}{
		{nil, "false"}, {nil, "false"}, {files{"new/f.txt": "ok"}, "true"},
		{files{"../home/.config/git/ignore": "f.txt\n"}, "false"}, {files{"../home/.config/git/ignore": ""}, "true"},
	} {
		c.write(step.write)
		a.wantStdout(step.dirty+"\n", "run_task", args{"task": "dirty"})
	}
	c.alice.prints("true\n", "dirty")
}
