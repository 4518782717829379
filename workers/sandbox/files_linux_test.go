package sandbox

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
)

func TestOnlyTheProjectIsWritable(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world) {
		w.outside(`mkdir ../sibling ../tools; echo tool > ../tools/go; echo x > ../sibling/file`)
		w.mount(Mount{Path: w.path("tools")}, Mount{Path: w.path("absent")})
		w.prints(`mkdir a b; echo made > a/file; mv a/file b; chmod +x b/file; cat b/file ../tools/go`, "made\ntool")
		w.denied(`touch ../sibling/new`, `touch ../new`, `touch ../tools/new`, `echo >> ../tools/go`, `cat ../sibling/file`)
		if w.view.Level == full {
			w.denied(`chmod 700 ../tools/go`, `chmod 700 ../sibling/file`)
		}
	}, full, landlock)
}

func TestHomeAndDataAreUnreadable(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world) {
		w.outside(`mkdir -p ../home ../shown/data; echo key | tee ../home/key ../shown/data/log ../shown/token ../shown/open; ln -s $W/home/key link`)
		w.mount(Mount{Path: w.path("shown")})
		w.view.Hide = []string{w.path("shown/data"), w.path("shown/token"), w.path("shown/later")}
		w.prints(`cat ../shown/open`, "key")
		w.denied(`cat $W/home/key`, `cat link`, `cat ../home/key`, `cat /proc/self/root$W/home/key`,
			`cat /proc/$PPID/root$W/home/key`, `cat ../shown/data/log`, `cat ../shown/token`)
		w.outside(`echo key > ../shown/later`)
		w.denied(`cat ../shown/later`)
	}, full, landlock)
}

func TestRootsPrivateSystemFilesAreUnreadable(t *testing.T) {
	t.Parallel()
	if !nested(t) {
		return
	}
	if err := unix.Mount("tmpfs", "/etc", "tmpfs", 0, "mode=755"); err != nil {
		t.Fatal(err)
	}
	for _, level := range []events.Level{full, landlock} { // in turn, since they share /etc
		w := newWorld(t, level)
		w.outside(`cd /etc; rm -rf ./mock; mkdir -p mock/keys; cd mock; echo x | tee open secret keys/key; chmod 600 secret; chmod 700 keys`)
		w.prints(`cat /etc/mock/open`, "x")
		w.denied(`cat /etc/mock/secret`, `cat /etc/mock/keys/key`, `touch /etc/mock/new`)
		w.outside(`cd /etc/mock; cp -p secret next; mv next secret`)
		w.denied(`cat /etc/mock/secret`)
		w.mount(Mount{Path: "/etc/mock/keys"})
		w.prints(`cat /etc/mock/keys/key`, "x")
	}
}

func TestProjectOwnerDoesNotMatter(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world) {
		w.outside(`echo old > file; chmod 700 .; [ $(id -u) != 0 ] || chown -R 4242:4242 .`)
		w.prints(`echo new >> file; chmod +x file; touch made; echo $(id -u) $(id -g)`, fmt.Sprint(os.Geteuid(), os.Getegid()))
	}, full, landlock)
}

func pinned(t *testing.T) *world {
	w := newWorld(t, full)
	w.outside(`mkdir -p a/b; echo host > a/b/justfile`)
	w.view.Pins = []Pin{{Path: w.path("project/a/b/justfile"), Content: []byte("approved")}}
	w.prints(`cat a/b/justfile`, "approved")
	return w
}

func TestPinHolds(t *testing.T) {
	t.Parallel()
	for _, script := range []string{
		`echo x > a/b/justfile`, `mv a/b/justfile a/b/old`, `touch new; mv new a/b/justfile`, `rm -f a/b/justfile`,
		`ln a/b/justfile link`, `chmod 777 a/b/justfile`, `mv a/b a/c`, `mv a c`,
	} {
		pinned(t).denied(script)
	}
	pinned(t).inside(`touch file; ln file a/b/link; mv file a/b/`) // the folders stay on the project's mount
}

func TestPinSurvivesTheHostsEdits(t *testing.T) {
	t.Parallel()
	for _, neighbours := range []int{0, 2 * crowdedFolder} {
		w := pinned(t)
		for i := range neighbours {
			path := w.path(fmt.Sprint("project/a/b/", i))
			w.must(os.WriteFile(path, nil, 0o644))
			w.view.Pins = append(w.view.Pins, Pin{Path: path})
		}
		for _, edit := range []string{
			`echo x > a/b/justfile`, `echo x > new; mv new a/b/justfile`,
			`mv a/b/justfile old; echo x > a/b/justfile`, `mv a c; cp -r c a`,
			`cd ..; mv project former; cp -r former project`,
		} {
			w.eventually("the folder's time is in the past", func() bool { return files.StampInMount(atWorkingDirectory, w.path("project/a/b")).Settled(time.Now()) })
			w.inside(`true`)
			w.inside(`true`)
			w.outside(edit)
			w.prints(`cat a/b/justfile; touch seen`, "approved")
			w.outside(`rm seen`)
		}
		w.outside(`rm a/b/justfile`)
		w.refused("justfile is no longer a regular file")
		w.outside(`test ! -e a/b/justfile; mkdir a/b/justfile`)
		w.refused("regular file")
		w.outside(`rmdir a/b/justfile; ln -s ../../old a/b/justfile`)
		w.refused("regular file")
	}
}

func TestPinOutsideAnyMount(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	w.view.Pins = []Pin{{Path: w.path("tasks/hello"), Content: []byte("#!/bin/sh\necho hello"), Executable: true}}
	w.prints(`../tasks/hello`, "hello")
	w.view.Pins[0].Content = []byte("#!/bin/sh\necho again")
	w.prints(`../tasks/hello`, "again")
	w.outside(`test ! -e ../tasks`)
}

func TestGitIsReadOnly(t *testing.T) {
	t.Parallel()
	const commit = `git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m x`
	t.Run("repository", func(t *testing.T) {
		w := newWorld(t, full)
		w.outside(`git init -q; touch new; ` + commit)
		w.mount(Mount{Path: w.path("project/.git")})
		w.prints(`git status --short`, "?? new")
		w.denied(commit, `touch .git/commondir`, `mv .git old`)
	})
	t.Run("worktree", func(t *testing.T) {
		w := newWorld(t, full)
		w.outside(`git init -q ../main; cd ../main; ` + commit + `; git worktree add -q ../project; touch ../project/new`)
		w.mount(Mount{Path: w.path("project/.git")}, Mount{Path: w.path("main/.git")})
		w.prints(`git status --short`, "?? new")
		w.denied(commit, `echo >> .git`, `touch ../main/.git/new`, `mv .git old`)
	})
	t.Run("made later", func(t *testing.T) {
		w := newWorld(t, full)
		w.mount(Mount{Path: w.path("project/.git")})
		w.inside(`test ! -e .git`)
		w.outside(`test ! -e .git; git init -q`)
		w.denied(`touch .git/new`)
	})
}

func TestPrivateHome(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	w.outside(`mkdir -p ../homes/a ../homes/b ../victim ../.cargo/bin; echo tool > ../.cargo/bin/cargo; touch ../.cargo/credentials`)
	w.mount(Mount{Path: w.path(".cargo/bin")}, Mount{Path: w.dir, Source: w.path("homes/a"), Writable: true})
	w.view.Hide = []string{w.path("homes")}
	w.view.Pins = []Pin{{Path: w.path("mise.toml"), Content: []byte("parent")}}
	w.prints(`touch ../cache ../.cargo/registry made; cat ../.cargo/bin/cargo ../mise.toml`, "tool\nparent")
	w.outside(`test -e ../homes/a/cache; test -e made; test ! -e ../cache; test ! -e ../mise.toml`)
	w.denied(`cat ../.cargo/credentials`)

	// A task with no such mount leaves symlinks where the next one's mount points go.
	whole := *w.view.clone()
	w.view.Mounts, w.view.Pins = append(w.view.Mounts[:2], w.view.Mounts[3]), nil
	w.inside(`cd ..; rm -r .cargo mise.toml; ln -s $W/victim .cargo; ln -s $W/victim/file mise.toml`)
	w.view = whole
	w.prints(`cat ../.cargo/bin/cargo ../mise.toml`, "tool\nparent")
	w.outside(`rmdir ../victim`)

	w.view.Mounts[3].Source = w.path("homes/b")
	w.inside(`test ! -e ../cache`)
}

func TestStagingStore(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	w.outside(`mkdir ../staging; for i in $(seq 300); do echo ../store/installs/tool$i/1.0; done | xargs mkdir -p`)
	w.mount(Mount{Path: w.path("store"), Source: w.path("staging"), Writable: true})
	for i := range 300 {
		w.mount(Mount{Path: w.path(fmt.Sprintf("store/installs/tool%d/1.0", i+1))})
	}
	w.inside(`cd ../store; touch download; mkdir installs/tool7/2.0; ln download installs/tool7/2.0/bin`)
	w.outside(`test -e ../staging/installs/tool7/2.0/bin; test ! -e ../store/installs/tool7/2.0`)
	w.denied(`touch ../store/installs/tool7/1.0/new`)
}

func TestSetUpErrorNeverRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	w.outside(`mkdir ../victim ../cache; ln -s $W/victim link`)
	good := w.view
	for cause, m := range map[string]Mount{
		"symbolic link": {Path: w.path("project/link"), Writable: true},
		"behind":        {Path: w.path("project/link/new"), Source: w.path("cache")},
		"no such file":  {Path: w.path("project/new"), Source: w.path("cache")},
		"absolute":      {Path: "relative"},
	} {
		w.view = *good.clone()
		w.mount(m)
		w.refused(cause)
		w.refused(cause)
	}
	w.outside(`rmdir ../victim; test ! -e new`)
	w.view = View{}
	w.refused("level")
	w.view = good
	if _, err := w.pool.Run(t.Context(), good, Command{Argv: []string{"/absent"}}); err == nil || !strings.Contains(err.Error(), "/absent") {
		t.Errorf("got %v for a missing program", err)
	}
	w.inside(`touch ran`)
}

func TestWorkingFolderCannotLeadOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	w.outside(`touch ../marker`)
	for fd := range 20 {
		c := w.command(`test -e .$W/marker`)
		c.Dir = fmt.Sprint("/proc/self/fd/", fd)
		if result, err := w.pool.Run(t.Context(), w.view, c); err == nil {
			t.Errorf("started in %s: %+v", c.Dir, result)
		}
	}
}
