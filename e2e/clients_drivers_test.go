//go:build clients

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/e2e/model"
)

type object = map[string]any

// A driver runs one real client without a terminal, with a made-up key, and with its telemetry and updates off.
// Its user's settings allow every command but mkdir.
type driver struct {
	name     string
	settings func(w *world) files // in the home
	start    func(url string) (env, args []string)
	shell    func(command, dir string) model.Call // dir is for clients whose cd does not last
	write    func(path, text string) model.Call
	mcp      func(tool string, arguments object) model.Call
	// noise matches what differs between any two runs.
	noise *regexp.Regexp
	// accept does what a person does after setup.
	accept func(w *world)
}

func drivers() []driver { return []driver{claudeDriver(), codexDriver(), geminiDriver()} }

func claudeDriver() driver {
	return driver{
		name: "claude",
		settings: func(*world) files {
			return files{
				".claude/settings.json": `{"permissions": {"allow": ["Bash"], "deny": ["Bash(mkdir *)"]}}`,
				".bashrc":               "greet() { echo \"hello $1\"; }\nalias twice='echo again'\n",
			}
		},
		start: func(url string) (env, args []string) {
			return []string{"ANTHROPIC_BASE_URL=" + url, "ANTHROPIC_API_KEY=made-up", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_AUTOUPDATER=1"},
				[]string{"-p", "go", "--permission-mode", "acceptEdits"}
		},
		shell: func(command, _ string) model.Call {
			return model.Call{Tool: "Bash", Arguments: object{"command": command}}
		},
		write: func(path, text string) model.Call {
			return model.Call{Tool: "Write", Arguments: object{"file_path": path, "content": text + "\n"}}
		},
		mcp: func(tool string, arguments object) model.Call {
			return model.Call{Tool: "mcp__runclerk__" + tool, Arguments: arguments}
		},
		noise:  regexp.MustCompile(`saved to: \S+`),
		accept: func(*world) {},
	}
}

func codexDriver() driver {
	return driver{
		name: "codex",
		settings: func(w *world) files {
			return files{
				".codex/rules/default.rules": `prefix_rule(pattern = ["mkdir"], decision = "forbidden")`,
				".codex/config.toml": fmt.Sprintf("model = \"gpt-5.5\"\ncheck_for_update_on_startup = false\n[analytics]\nenabled = false\n"+
					"[features]\nplugins = false\n[sandbox_workspace_write]\nnetwork_access = true\n[projects.%q]\ntrust_level = \"trusted\"\n", w.dir),
			}
		},
		start: func(url string) (env, args []string) {
			provider := fmt.Sprintf(`model_providers.scripted={name="scripted",base_url="%s/v1",wire_api="responses"}`, url)
			return nil, []string{"exec", "-c", provider, "-c", "model_provider=scripted", "--sandbox", "workspace-write", "go"}
		},
		shell: func(command, dir string) model.Call {
			return model.Call{Tool: "exec_command", Arguments: object{"cmd": command, "workdir": dir, "yield_time_ms": 30000}}
		},
		write: func(path, text string) model.Call {
			return model.Call{Tool: "apply_patch", Text: "*** Begin Patch\n*** Add File: " + path + "\n+" + text + "\n*** End Patch"}
		},
		mcp: func(tool string, arguments object) model.Call {
			return model.Call{Namespace: "mcp__runclerk", Tool: tool, Arguments: arguments}
		},
		noise:  regexp.MustCompile(`(Chunk ID|Wall time): .*`),
		accept: trustCodexHooks,
	}
}

// trustCodexHooks stores what /hooks would: the hash that Codex gives for each hook.
func trustCodexHooks(w *world) {
	cmd := w.program(clientPath("codex"), "app-server")
	requests, err := cmd.StdinPipe()
	check(w.t, err)
	replies, err := cmd.StdoutPipe()
	check(w.t, err)
	check(w.t, cmd.Start())
	fmt.Fprintf(requests, `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"test","version":"1"}}}`+"\n"+
		`{"id":2,"method":"hooks/list","params":{"cwds":[%q]}}`+"\n", w.dir)
	var reply struct {
		Result struct {
			Data []struct {
				Hooks []struct{ Key, CurrentHash string }
			}
		}
	}
	for decoder := json.NewDecoder(replies); len(reply.Result.Data) == 0; {
		check(w.t, decoder.Decode(&reply))
	}
	requests.Close()
	_ = cmd.Wait()
	home := w.in(w.home)
	config := home.read(".codex/config.toml")
	for _, hook := range reply.Result.Data[0].Hooks {
		config += fmt.Sprintf("[hooks.state.%q]\ntrusted_hash = %q\n", hook.Key, hook.CurrentHash)
	}
	home.write(files{".codex/config.toml": config})
}

const geminiRules = `[[rule]]
toolName = "run_shell_command"
commandPrefix = "mkdir"
decision = "deny"
priority = 100
`

func geminiDriver() driver {
	return driver{
		name: "gemini",
		settings: func(*world) files {
			return files{
				".gemini/policies/mine.toml": geminiRules,
				".gemini/settings.json": `{
  // Nothing leaves this machine.
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
  "privacy": {"usageStatisticsEnabled": false},
  "security": {"auth": {"selectedType": "gemini-api-key"}}
}`,
			}
		},
		start: func(url string) (env, args []string) {
			return []string{"GOOGLE_GEMINI_BASE_URL=" + url, "GEMINI_API_KEY=made-up"}, []string{"--model", "gemini-2.5-flash", "--yolo", "-p", "go"}
		},
		shell: func(command, dir string) model.Call {
			return model.Call{Tool: "run_shell_command", Arguments: object{"command": command, "dir_path": dir}}
		},
		write: func(path, text string) model.Call {
			return model.Call{Tool: "write_file", Arguments: object{"file_path": path, "content": text + "\n"}}
		},
		mcp: func(tool string, arguments object) model.Call {
			return model.Call{Tool: "mcp_runclerk_" + tool, Arguments: arguments}
		},
		// It also notes that a hook has rewritten a call, which moves the cut in a long output, and counts its own lines in a shell's messages.
		noise: regexp.MustCompile(`\n(Process Group PGID|Background PIDs): \d+|see: \S+| source="shell_remote"|` +
			`\n\n\[System\] Tool input parameters were modified.*|(?s:\n1800\n.*\n95000\n)|line \d+`),
		accept: func(w *world) {
			w.in(w.home).write(files{".gemini/trustedFolders.json": fmt.Sprintf(`{%q: "TRUST_FOLDER"}`, w.dir)})
		},
	}
}

func clientPath(name string) string {
	return filepath.Join(fixture.Checkout(), ".tools/clients/node_modules/.bin", name)
}

// clientWorld is a repository whose user has one client. The paths of runclerk and of its data have spaces.
func clientWorld(t *testing.T, d driver, project files) *world {
	t.Helper()
	node, err := exec.LookPath("node")
	check(t, err)
	w := newWorld(t, project)
	w.commit()
	w.in(w.home).write(d.settings(w))
	w.data, w.binary = filepath.Join(w.home, "état d'ici", "runclerk"), filepath.Join(w.root, "run clerk")
	check(t, exec.Command("cp", filepath.Join(binDir, "runclerk"), w.binary).Run())
	w.env = append(w.env, "RUNCLERK_HOME=", "XDG_STATE_HOME="+filepath.Dir(w.data), "SHELL=/bin/bash",
		"PATH="+clientPath("")+":"+filepath.Dir(node)+":/usr/bin:/bin")
	return w
}

// converse runs a client until the model has made its calls. script is given the client's first request.
func (d driver) converse(w *world, script func(opening string) []model.Call) []string {
	w.t.Helper()
	m := &model.Model{Next: func(opening string, results []string) (model.Call, bool) {
		if calls := script(opening); len(results) < len(calls) {
			return calls[len(results)], true
		}
		return model.Call{}, false
	}}
	server := httptest.NewServer(m)
	defer server.Close()
	env, args := d.start(server.URL)
	got := w.finish(w.with(env...).program(clientPath(d.name), args...))
	results := m.Results()
	if want := len(script(m.Opening())); got.code != 0 || len(results) != want {
		w.t.Fatalf("%s made %d of %d calls: %+v", d.name, len(results), want, got)
	}
	for i, result := range results {
		results[i] = d.noise.ReplaceAllString(result, "")
	}
	return results
}

// calls is converse with a fixed script.
func (d driver) calls(w *world, calls ...model.Call) []string {
	w.t.Helper()
	return d.converse(w, func(string) []model.Call { return calls })
}
