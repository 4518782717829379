package egress_test

import (
	"maps"
	"os/exec"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/egress"
	"github.com/runclerk/runclerk/workers/files"
)

// lentFiles returns what a task's home gets of a user's.
func lentFiles(reader *egress.SetupReader) fixture.Files {
	files := fixture.Files{}
	for _, f := range reader.Get().Files {
		if f.Content != nil {
			files[f.Name] = string(f.Content)
		}
	}
	return files
}

func TestSetupKeepsRegistriesAndNoCredentials(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ given, want string }{
		".config/go/env": {
			"GOPROXY=me:hunter2@go.test|https://go2.test,direct\nGOPRIVATE=*.corp.test\nGOAUTH=echo hunter2\n",
			"GOPROXY=https://go.test|https://go2.test,direct\nGOPRIVATE=*.corp.test\n",
		},
		".npmrc": {
			"\ufeffregistry = \"https://me:hunter2@npm.test/\"\r\n; @old:registry=https://old.test/\r\n@corp:registry=${CORP}\r\n//npm.test/:_authToken=hunter2\r\n",
			"@corp:registry=${CORP}\nregistry=https://npm.test/\n",
		},
		".config/pnpm/rc": {"@a:registry=https://one.test\n@a:registry=https://two.test/?key=hunter2\n", "@a:registry=https://two.test/\n"},
		".yarnrc":         {"\"@corp:registry\" \"https://me:hunter2/x@yarn.test/\"\npassword hunter2\n", "\"@corp:registry\" \"https://yarn.test/\"\n"},
		".yarnrc.yml": {
			"npmAuthToken: hunter2\nnpmScopes:\n  corp:\n    npmRegistryServer: https://yarn.test\n    npmAuthToken: hunter2\n",
			"npmScopes:\n    corp:\n        npmRegistryServer: https://yarn.test\n",
		},
		".bunfig.toml": {
			"[install.scopes]\na = 'https://me:hunter2@bun.test/'\nb = { url = 'https://bun.test/b', token = 'hunter2' }\n",
			"[install]\n[install.scopes]\na = 'https://bun.test/'\nb = 'https://bun.test/b'\n",
		},
		".config/pip/pip.conf": {
			"[global]\nproxy = http://me:hunter2@proxy.test\nextra_index_url =\n  https://me:hunter2==@one.test/?t=hunter2\n\n  # old\n  https://two.test\ncert: hunter2\n" +
				"[install]\n  index-url: https://three.test\n  client-cert = hunter2\n",
			"[global]\nextra_index_url =\n  https://one.test/\n  https://two.test\n[install]\nindex-url: https://three.test\n",
		},
		".config/uv/uv.toml": {
			"index-url = 'https://uv.test'\npublish-url = 'hunter2'\n[[index]]\nurl = 'https://me:hunter2@uv.test/corp'\ndefault = true\n",
			"index-url = 'https://uv.test'\n\n[[index]]\nurl = 'https://uv.test/corp'\ndefault = true\n",
		},
		".cargo/config.toml": {
			"[registry]\ntoken = 'hunter2'\n[source.crates-io]\nreplace-with = 'corp'\n[registries.corp]\nindex = 'sparse+https://me:hunter2@cargo.test/'\ntoken = 'hunter2'\n",
			"[registries]\n[registries.corp]\nindex = 'sparse+https://cargo.test/'\n\n[source]\n[source.crates-io]\nreplace-with = 'corp'\n",
		},
	} {
		home := t.TempDir()
		reader := &egress.SetupReader{Env: wire.Env{"HOME": home}}
		for _, step := range []struct{ given, want string }{{"# nothing yet\n", ""}, tt} {
			fixture.Write(t, home, fixture.Files{name: step.given})
			if got := lentFiles(reader); got[name] != step.want || len(got) != min(len(step.want), 1) {
				t.Errorf("%s: got %q, want %q", name, got, step.want)
			}
		}
	}
}

func TestSetupHasVariablesOnlyWhereTheUserDoes(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	fixture.Write(t, home, fixture.Files{".npmrc": "registry=https://npm.test/\n"})
	got := (&egress.SetupReader{Env: wire.Env{
		"HOME": home, "GOPRIVATE": "corp.test/*", "GOSUMDB": "sum.test+key https://me:hunter2@sums.test",
		"UV_INDEX": "a=https://me:hunter2@one.test b=https://two.test?key=hunter2",
	}}).Get().Env
	want := wire.Env{"GOPRIVATE": "corp.test/*", "GOSUMDB": "sum.test+key https://sums.test", "UV_INDEX": "a=https://one.test b=https://two.test"}
	if !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestSetupHasTheFilesThatVariablesName(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	const scope, index = "@corp:registry=https://npm.test/\n", "index-url = 'https://uv.test'\n"
	fixture.Write(t, home, fixture.Files{"corp/etc/npmrc": scope, "corp/uv.toml": index})
	for _, tt := range []struct {
		variable, value string
		want            fixture.Files
	}{
		{"NPM_CONFIG_USERCONFIG", "/corp/etc/npmrc", fixture.Files{".npmrc": scope}},
		{"NPM_CONFIG_GLOBALCONFIG", "/corp/etc/npmrc", fixture.Files{".npmrc": scope}},
		{"npm_config_prefix", "/corp", fixture.Files{".npmrc": scope}},
		{"UV_CONFIG_FILE", "/corp/uv.toml", fixture.Files{".config/uv/uv.toml": index}},
	} {
		shell := wire.Env{"HOME": home, tt.variable: home + tt.value}
		env := wire.Forwarded(func(name string) (string, bool) { return shell[name], shell[name] != "" })
		if got := lentFiles(&egress.SetupReader{Env: env}); !maps.Equal(got, tt.want) {
			t.Errorf("%s: got %q", tt.variable, got)
		}
	}
}

func TestSetupHasTheFilesAboveAProject(t *testing.T) {
	t.Parallel()
	home := files.Real(t.TempDir())
	const scope = "\"@corp:registry\" \"https://yarn.test/\"\n"
	fixture.Write(t, home, fixture.Files{"work/.yarnrc": scope + "password hunter2\n", "work/team/app/.yarnrc": scope, "other/.yarnrc": scope})
	got := lentFiles(&egress.SetupReader{Env: wire.Env{"HOME": home}, Project: home + "/work/team/app"})
	if !maps.Equal(got, fixture.Files{"work/.yarnrc": scope}) {
		t.Errorf("got %q", got)
	}
}

func TestRealToolsReadTheSetup(t *testing.T) {
	t.Parallel()
	user := caller(t, fixture.Files{
		"go.env":           "GONOSUMDB=corp.test\n",
		".npmrc":           "prefix=~/global\n@own:registry=https://own.test/\n",
		"global/etc/npmrc": "@own:registry=https://outranked.test/\n@all:registry=https://all.test/\n",
		".pip/pip.conf":    "[global]\nextra-index-url =\n  https://one.test\n  https://two.test\n",
		".cargo/config":    "[source.crates-io]\nreplace-with = 'corp'\n[source.corp]\ndirectory = '/nowhere/corp-crates'\n",
	}, "go", "npm", "cargo", "python3").Env
	home := t.TempDir()
	fixture.Write(t, home, lentFiles(&egress.SetupReader{Env: user}))
	fixture.Write(t, home, fixture.Files{".config/go/telemetry/mode": "off"})
	for script, want := range map[string]string{
		"go env GONOSUMDB":                           "corp.test",
		"npm config get @own:registry @all:registry": "@own:registry=https://own.test/\n@all:registry=https://all.test/",
		"python3 -m pip config list":                 `\nhttps://one.test\nhttps://two.test`,
		"cargo install --offline anything":           "/nowhere/corp-crates",
	} {
		cmd := exec.CommandContext(t.Context(), "/bin/sh", "-c", script)
		cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "PATH=" + user["PATH"], "GOTOOLCHAIN=local"}
		if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), want) {
			t.Errorf("%s printed %s", script, out)
		}
	}
}

func TestSetupThatCannotBeReadStopsTheTool(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	fixture.Write(t, home, fixture.Files{".cargo/config.toml": "[source.crates-io\ntoken = 'hunter2'"})
	got := lentFiles(&egress.SetupReader{Env: wire.Env{"HOME": home}})[".cargo/config.toml"]
	if !strings.HasPrefix(got, "[runclerk cannot read") {
		t.Errorf("got %q", got)
	}
}

func FuzzSetupLendsNoLogin(f *testing.F) {
	f.Add("[global]\nindex-url = ", "\n  more")
	f.Add("@a:registry='", "'")
	f.Add("GOPROXY=direct,", "")
	f.Fuzz(func(t *testing.T, before, after string) {
		if strings.Contains(before+after, "hunter") || strings.Contains(before+after, "\\") {
			return
		}
		home, text := t.TempDir(), before+"https://me:hunter2@corp.test/"+after
		fixture.Write(t, home, fixture.Files{".npmrc": text, ".yarnrc": text, ".pip/pip.conf": text, ".config/go/env": text})
		for name, content := range lentFiles(&egress.SetupReader{Env: wire.Env{"HOME": home}}) {
			if strings.Contains(content, "hunter2") {
				t.Errorf("%s has %q", name, content)
			}
		}
	})
}
