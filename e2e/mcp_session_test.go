package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

func TestSessionStartsByItselfOnce(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes("where:\n@pwd"), "src/deep/file": "", "../other/justfile": recipes("there:")})
	a := w.in("src/deep").agent()
	results, errs := make([]*mcp.CallToolResult, 8), make([]error, 8)
	var racing sync.WaitGroup
	for i := range results {
		racing.Go(func() { results[i], errs[i] = a.CallTool(t.Context(), &mcp.CallToolParams{Name: "list"}) })
	}
	racing.Wait()
	type note struct{ Workdir, Justfile, Mode string }
	var notes []note
	for i, result := range results {
		check(t, errs[i])
		if result.IsError {
			t.Fatal(newReply(t, result).text)
		}
		if got := decode[struct {
			Note *note `json:"auto_session_start"`
		}](t, newReply(t, result).structured); got.Note != nil {
			notes = append(notes, *got.Note)
		}
	}
	if diff := cmp.Diff([]note{{w.dir, w.path("justfile"), "agent-only"}}, notes); diff != "" {
		t.Error(diff)
	}
	a.wantStdout(w.dir+"\n", "run_task", args{"task": "where"})

	a.wantListed(args{"project": "../other"}, "there")
	a.wantListed(nil, "where")
	contains(t, a.must("session_start", args{"workdir": "../other"}).text, w.path("../other"), `"trusted":false`)
	a.wantListed(nil, "there")
	a.refused(wire.NoProject, "session_start", args{"workdir": "absent"})
	a.wantListed(nil, "there")
	a.must("session_start", args{"workdir": w.dir})

	info := decode[struct {
		wire.ProjectInfo
		Sandbox events.Level
		Workers []wire.WorkerInfo
		Docs    string
	}](t, a.must("info", nil).structured)
	if info.Workdir != w.dir || info.Justfile != w.path("justfile") || info.Mode != "agent-only" || !info.Trusted || info.Sandbox != events.SandboxFull || len(info.Workers) != 1 {
		t.Errorf("got %+v", info)
	}
	guide, err := a.read(info.Docs)
	check(t, err)
	contains(t, guide, "runclerk trust", "awaiting_approval")

	viaResource := w.in(w.root).agent("--cd", "project")
	_, err = viaResource.read("mise://config")
	check(t, err)
	if got := viaResource.must("list", nil); strings.Contains(got.text, "auto_session_start") {
		t.Errorf("a resource must start the session too: %s", got.text)
	}
}

func TestSessionErrorsNameTheCause(t *testing.T) {
	w := newWorld(t, files{"justfile": recipes("here:"), "../project2/justfile": recipes("there:"), "../empty/file": ""})
	lost := w.in("../empty").agent()
	contains(t, lost.refused(wire.NoProject, "list", nil).text, "no project root")
	contains(t, lost.refused(wire.NoProject, "session_start", args{"workdir": "absent"}).text, "cannot be resolved")
	lost.wantListed(args{"justfile": w.path("justfile")}, "here")
	contains(t, lost.must("logs", nil).text, `"executions":[]`)

	w.in("../project2").trust()
	outside := w.in("../project2").detach("there")
	check(t, os.Symlink(w.path("../project2"), w.path("link")))
	fenced := w.with("TASK_MCP_ALLOWED_DIRS=/nowhere, " + w.dir)
	a := fenced.agent()
	a.wantListed(nil, "here")
	for _, dir := range []string{"../project2", "link"} {
		a.refused(wire.OutsideAllowed, "session_start", args{"workdir": dir})
		a.refused(wire.OutsideAllowed, "run_task", args{"task": "there", "project": dir})
		a.refused(wire.OutsideAllowed, "list", args{"justfile": dir + "/justfile"})
	}
	a.refused(wire.OutsideAllowed, "logs", args{"task_id": outside})
	fenced.in("../project2").agent().refused(wire.OutsideAllowed, "list", nil)
}

func TestSessionSettings(t *testing.T) {
	w := newWorld(t, files{
		"justfile": "plain:\n", "agents.just": "unmarked:\n" + recipes("marked:"), "third.just": recipes("third:\n@echo third"),
		".task-mcp.env": "TASK_MCP_MODE=all\nTASK_MCP_JUSTFILE=agents.just\n",
	})
	a := w.agent()
	a.wantListed(nil, "marked")
	w.trust()
	a.wantListed(nil, "marked unmarked")
	w.with("TASK_MCP_MODE=agent-only").agent().wantListed(nil, "marked")
	contains(t, w.with("TASK_MCP_MODE=everything").agent().refused(wire.InvalidConfig, "list", nil).text, "agent-only")

	// The command that list gives must trust the config that this server sees.
	w.write(files{"mise.ci.toml": "tasks.ci.run = 'echo ci'\n"})
	other := w.with("TASK_MCP_JUSTFILE=third.just", "MISE_ENV=ci").agent()
	_, command, _ := strings.Cut(other.taskList(nil).Next, "terminal: ")
	if got := w.in(w.root).finish(w.in(w.root).program("/bin/sh", "-c", command+" --yes")); got.code != 0 {
		t.Fatalf("%s: %+v", command, got)
	}
	other.wantStdout("third\n", "run_task", args{"task": "third"})
	other.wantStdout("ci\n", "run_task", args{"task": "ci"})

	w.write(files{"../global/config.toml": "env.WHO = 'global'\ntasks.who.run = 'echo $WHO; ls $MISE_CONFIG_DIR'\n", "../global/age.txt": "key"})
	w.with("TASK_MCP_JUSTFILE=third.just", "MISE_ENV=ci", "MISE_CONFIG_DIR="+w.path("../global")).agent().wantStdout("global\nconfig.toml\n", "run_task", args{"task": "who"})
}

func TestSessionInAFileAsPeopleSaveIt(t *testing.T) {
	windows := strings.NewReplacer("\n", "\r\n")
	w := newWorld(t, nil).in("mon projé à moi")
	w.write(files{
		"Justfile":      "\ufeff" + windows.Replace("# [allow-agent]\nwhere:\n    @pwd\n"),
		"mise.toml":     "\ufeff" + windows.Replace("[tasks.hum]\nrun = 'echo hum'\n[tasks.shut]\nrun = 'true'\n"),
		"runclerk.toml": "\ufeff" + windows.Replace("deny = ['shut']\n"),
	})
	a := w.agent()
	contains(t, a.refused(wire.Untrusted, "run_task", args{"task": "hum"}).text, "runclerk trust '"+w.dir+"'")
	w.trust()
	a.wantListed(nil, "hum where")
	a.wantStdout(w.dir+"\n", "run_task", args{"task": "where"})
	a.wantStdout("hum\n", "run_task", args{"task": "hum"})
}

func TestSessionInit(t *testing.T) {
	w := newWorld(t, files{"mine.just": recipes("mine:"), "../outside.just": recipes("outside:")})
	w.git("init", "-q")
	a := w.agent()
	for kind, want := range map[string]string{"rust": "build clippy fmt test", "vite-react": "build lint test typecheck", "go": "build fmt test vet"} {
		a.must("init", args{"project_type": kind})
		a.wantListed(nil, want)
		list := a.taskList(nil)
		for _, r := range list.Recipes {
			if r.Description == "" || r.Groups[0] != "allow-agent" || list.Trusted {
				t.Errorf("%s: %+v", kind, list)
			}
		}
		a.refused(wire.Conflict, "init", args{"template_file": "mine.just"})
		check(t, os.Remove(w.path("justfile")))
	}
	check(t, os.Symlink(w.path("../outside.just"), w.path("link.just")))
	for _, template := range []string{"../outside.just", "link.just", "absent.just"} {
		a.refused(wire.InvalidRequest, "init", args{"template_file": template})
	}
	a.must("init", args{"template_file": "mine.just"})
	a.wantListed(nil, "mine")

	check(t, os.Remove(w.path("justfile")))
	own := w.with("TASK_MCP_INIT_TEMPLATE_FILE=" + filepath.Join(w.root, "outside.just")).agent()
	own.must("init", nil)
	own.wantListed(nil, "outside")
}
