package e2e

import (
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/workers/secret"
)

func wantGone(t *testing.T, dir, text string) {
	t.Helper()
	if found := filesWith(t, dir, text); len(found) > 0 {
		t.Errorf("%s is still in %v", text, found)
	}
}

func TestEraseLeavesNothingButALogThatVerifies(t *testing.T) {
	w := execWorld(t, "", files{"justfile": recipes("note:\n@echo \"$TASK_MCP_CONTENT_BODY\"")})
	password, content := "password-"+rand.Text(), "content-"+rand.Text()
	w.sh("echo before")
	w.sh("echo " + password + "; yes " + password + " | head -c 9000000; cat /root/" + password)
	id := w.show("last").ID
	task := w.agent().must("run", args{"task_name": "note", "content": args{"body": content}}).ID
	w.sh("echo after")
	after := w.show("last").ID
	if len(filesWith(t, w.data, password)) == 0 || len(filesWith(t, w.data, content)) == 0 {
		t.Fatal("the search finds nothing even before an erasure")
	}

	running := strings.TrimSpace(w.must("exec", "--detach", "-c", "sleep 600"))
	w.fails("runclerk cancel "+running, "audit", "erase", "--yes", running)
	w.must("cancel", running)
	contains(t, w.fails("nothing was erased", "audit", "erase", id).stdout, password, "the command's text", "MiB of output")
	contains(t, w.must("audit", "erase", "--yes", task), "the values of body")
	w.must("audit", "erase", "--yes", id)
	w.must("audit", "erase", id)
	wantGone(t, w.data, password)
	wantGone(t, w.data, content)

	wantErased := func(w *world) {
		t.Helper()
		contains(t, w.must("audit", "verify"), "2 erased, 0 missing, 0 altered")
		w.write(files{"../export": w.must("audit", "export")})
		w.must("audit", "verify", "../export")
		w.fails("erased by", "logs", id)
		contains(t, w.must("show", id), "erased by")
		for _, r := range append(w.history(), w.show(id), w.show(task)) {
			if erased := r.ID == id || r.ID == task; erased != (r.Erased != nil) || erased && (r.Command != nil || len(r.Content)+len(r.Denials) > 0) {
				t.Errorf("the record is %+v", r)
			}
		}
		contains(t, w.must("logs", after), "after")
	}
	wantErased(w)
	w.fails("was erased", "rerun", id)
	contains(t, w.agent().must("logs", args{"task_id": id}).text, "erased by")
	contains(t, enterConsole(t, w.console()).get(http.StatusOK, "/executions/"+id), "erased by")

	check(t, syscall.Kill(w.status().PID, syscall.SIGKILL))
	w.sh("echo later")
	w.must("audit", "rebuild")
	wantErased(w)
	w.must("backup", "../backup")
	restored := w.with("RUNCLERK_HOME=" + filepath.Join(w.root, "restored"))
	defer restored.cli("stop")
	restored.must("restore", "../backup")
	wantErased(restored)
}

func TestAnErasureThatACrashInterruptedIsFinishedAtTheNextStart(t *testing.T) {
	w := execWorld(t, "", nil)
	password := "password-" + rand.Text()
	w.sh("echo " + password)
	w.must("stop")
	// Only the log is kept from after the erasure, as if nothing had followed its event.
	early := filepath.Join(w.root, "early")
	check(t, os.CopyFS(early, os.DirFS(filepath.Join(w.data, "store"))))
	w.must("audit", "erase", "--yes", "last")
	w.must("stop")
	log := strings.TrimPrefix(streamDir("LOG"), "store")
	check(t, os.RemoveAll(early+log))
	check(t, os.Rename(filepath.Join(w.data, "store")+log, early+log))
	check(t, os.RemoveAll(filepath.Join(w.data, "store")))
	check(t, os.Rename(early, filepath.Join(w.data, "store")))

	w.fails("erased by", "logs", "last")
	eventually(t, "the bytes are gone", func() bool { return len(filesWith(t, w.data, password)) == 0 })
	w.must("audit", "verify")
}

func TestAnAdminErasesFromEveryNodeOfACluster(t *testing.T) {
	w := newWorld(t, files{"runclerk.toml": "[exec]\n", "file": "sent"})
	w.commit()
	c := w.trio()
	bringUp(c.nodes...)
	admin, reviewer := c.member("ada", "admin"), c.member("bob", "reviewer")
	c.worker("worker", "--slots", "1")
	admin.trust()
	password := "password-" + rand.Text()
	admin.must("exec", "-c", "echo "+password+" | tee leaked; echo shared > shared")
	id := admin.show("last").ID
	check(t, os.Remove(admin.path("leaked")))
	admin.must("exec", "-c", "cat shared") // Its snapshot has a file from the same pack.
	later := admin.show("last")
	if !c.nodes[0].serverHas(later.Project, password+"\n") {
		t.Fatal("the changed file was never stored")
	}

	reviewer.fails("admin token", "audit", "erase", "--yes", id)
	_, followers := c.roles(admin.world)
	absent := followers[0]
	absent.server.stop(syscall.SIGKILL)
	contains(t, admin.fails("node "+absent.name, "audit", "erase", "--yes", id).stdout, "the files that it changed")
	wantGone(t, followers[1].data, password)
	bringUp(absent)
	eventually(t, "the node has caught up", func() bool { return admin.cli("audit", "erase", id).code == 0 })
	for _, n := range c.nodes {
		wantGone(t, n.data, password)
	}
	if c.nodes[0].serverHas(later.Project, password+"\n") {
		t.Error("the changed file is still stored")
	}

	for _, n := range c.nodes {
		n.server.stop(syscall.SIGKILL)
	}
	bringUp(c.nodes...)
	eventually(t, "the worker is back", func() bool { return admin.cli("rerun", later.ID).stdout == "shared\n" })
	admin.await(later.ID, events.Succeeded)
	contains(t, admin.must("audit", "verify"), "1 erased, 0 missing, 0 altered")
	for _, n := range c.nodes {
		wantGone(t, n.data, password)
	}
}

// serverHas reports whether the server stores a file's content for a project.
func (w *world) serverHas(project, content string) bool {
	w.t.Helper()
	_, err := w.directClient().Blobs(project).Fetch(w.t.Context(), []wire.Digest{tree.SumBlob([]byte(content))})
	if !wire.Is(err, wire.NotFound) {
		check(w.t, err)
	}
	return err == nil
}

func TestAServerMasksEveryWorkersSecretsAndErasesFromItsOwnWorker(t *testing.T) {
	w := newWorld(t, files{"runclerk.toml": "project = 'shop'\n[exec]\n"})
	w.commit()
	tm := w.team("--slots", "1")
	admin := tm.member("ada", "admin")
	admin.trust()
	password := "password-" + rand.Text()
	admin.must("exec", "-c", "echo "+password+" | tee leaked")
	admin.must("audit", "erase", "--yes", "last")
	wantGone(t, tm.data, password)

	tm.worker("far")
	eventually(t, "both workers are there", func() bool { return len(admin.status().Workers) == 2 })
	secrets := map[string]string{tm.data: "near-" + rand.Text(), filepath.Join(tm.root, "data-far"): "far-" + rand.Text()}
	command := "echo"
	for dir, value := range secrets {
		check(t, secret.Store(datadir.Dir(dir).Path(datadir.Secrets)).Set("shop", "KEY", value))
		command += " " + value
	}
	contains(t, admin.must("exec", "-c", command), "[REDACTED] [REDACTED]")
	wantCommand(t, admin.show("last"), "echo [REDACTED] [REDACTED]")
}
