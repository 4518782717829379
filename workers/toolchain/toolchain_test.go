package toolchain_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/toolchain"
)

// machine builds a fake home with a project at ~/project. Each entry is a program, a plain file
// (ending in "="), or a symlink ("path -> target"); "~" stands for the home everywhere.
func machine(t testing.TB, entries ...string) (home string) {
	t.Helper()
	home = filepath.Join(t.TempDir(), "home")
	fixture.Write(t, home, fixture.Files{"project/justfile": "", ".ssh/id": "key", ".cargo/credentials.toml": "token"})
	for _, entry := range entries {
		if name, target, ok := strings.Cut(entry, " -> "); ok {
			path := filepath.Join(home, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.Symlink(strings.ReplaceAll(target, "~", home), path); err != nil {
				t.Fatal(err)
			}
		} else if name, ok := strings.CutSuffix(entry, "="); ok {
			fixture.Write(t, home, fixture.Files{name: ""})
		} else {
			fixture.Write(t, home, fixture.Files{entry: "#!/bin/sh\necho " + entry + "\n"})
		}
	}
	return home
}

func find(home string, env wire.Env) toolchain.Toolchains {
	full := wire.Env{"HOME": home}
	for name, value := range env {
		full[name] = strings.ReplaceAll(value, "~", home)
	}
	return toolchain.Find(full, filepath.Join(home, "project"))
}

func TestFind(t *testing.T) {
	tests := map[string]struct {
		files  []string
		env    wire.Env
		mounts string   // "path" or "path=source", separated by spaces
		want   wire.Env // what differs from env; "" is a variable that must be absent
	}{
		"go": {
			files:  []string{"sdk/go/bin/go", "sdk/go/pkg/tool/vet", "go/bin/lint", "go/pkg/mod/private="},
			env:    wire.Env{"PATH": "~/sdk/go/bin:~/go/bin"},
			mounts: "~/go/bin ~/sdk/go",
		},
		"rustup": {
			files:  []string{".cargo/bin/rustup", ".cargo/bin/cargo -> rustup", ".rustup/toolchains/stable/bin/cargo"},
			env:    wire.Env{"PATH": "~/.cargo/bin", "CARGO_HOME": "~/.cargo"},
			mounts: "~/.cargo/bin ~/.rustup",
			want:   wire.Env{"RUSTUP_HOME": "~/.rustup", "CARGO_HOME": ""},
		},
		"pyenv": {
			files:  []string{".pyenv/shims/python", ".pyenv/versions/3/bin/python"},
			env:    wire.Env{"PATH": "~/.pyenv/shims"},
			mounts: "~/.pyenv",
			want:   wire.Env{"PYENV_ROOT": "~/.pyenv"},
		},
		"nvm under the config folder": {
			files:  []string{".config/nvm/nvm.sh=", ".config/nvm/versions/node/v22/bin/node"},
			env:    wire.Env{"PATH": "~/.config/nvm/versions/node/v22/bin", "NVM_DIR": "~/.config/nvm"},
			mounts: "~/.config/nvm",
		},
		"node from an archive": {
			files:  []string{"node/bin/node", "node/bin/npm -> ../lib/node_modules/npm/bin/cli", "node/lib/node_modules/npm/bin/cli", "node/etc/npmrc="},
			env:    wire.Env{"PATH": "~/node/bin"},
			mounts: "~/node/bin ~/node/lib",
		},
		"mise activated": {
			files:  []string{".local/share/mise/shims/x=", ".local/share/mise/installs/node/22.1/bin/node", ".local/share/mise/installs/node/22 -> 22.1"},
			env:    wire.Env{"PATH": "~/.local/share/mise/installs/node/22/bin"},
			mounts: "~/.local/share/mise",
			want:   wire.Env{"PATH": "~/.local/share/mise/installs/node/22.1/bin"},
		},
		"mise shims": {
			files: []string{
				".local/bin/mise", ".local/share/mise/shims/node -> ~/.local/bin/mise", ".local/share/mise/installs/node/22/bin/node",
				".config/mise/config.toml=", ".config/mise/age.txt=",
			},
			env:    wire.Env{"PATH": "~/.local/share/mise/shims"},
			mounts: "~/.config/mise/config.toml ~/.local/bin ~/.local/share/mise",
			want:   wire.Env{"MISE_DATA_DIR": "~/.local/share/mise", "MISE_CONFIG_DIR": "~/.config/mise"},
		},
		"homebrew": {
			files:  []string{"brew/bin/jq -> ../Cellar/jq/1/bin/jq", "brew/Cellar/jq/1/bin/jq", "brew/opt/jq -> ../Cellar/jq/1", "brew/var/db=", "brew/etc/my.cnf="},
			env:    wire.Env{"PATH": "~/brew/bin"},
			mounts: "~/brew/Cellar ~/brew/bin ~/brew/opt",
		},
		"pipx and its interpreter": {
			files: []string{
				".local/bin/black -> ~/.local/share/pipx/black/bin/black", ".local/share/pipx/black/bin/black", ".local/share/pipx/black/pyvenv.cfg=",
				".local/share/pipx/black/bin/python -> ~/py/bin/python", "py/bin/python", "py/lib/os.py=", ".local/share/keyrings/login=",
			},
			env:    wire.Env{"PATH": "~/.local/bin"},
			mounts: "~/.local/bin ~/.local/share/pipx/black ~/py/bin ~/py/lib",
		},
		"a link to a lone program": {
			files:  []string{"bin/tool -> ~/Downloads/tool", "Downloads/tool", "Downloads/tax.pdf=", "lib/notes="},
			env:    wire.Env{"PATH": "~/bin"},
			mounts: "~/Downloads/tool ~/bin",
		},
		"a link through another link": {
			files:  []string{"bin/go -> ~/opt/current/bin/go", "opt/current -> go1", "opt/go1/bin/go", "opt/go1/pkg/tool/vet"},
			env:    wire.Env{"PATH": "~/bin"},
			mounts: "~/bin ~/opt/current=~/opt/go1 ~/opt/go1",
		},
		"private folders on PATH": {
			files: []string{"tool", ".cargo/tool", ".local/tool", ".config/tool", ".config/gh/tool", ".ssh/bin/tool", "Documents/tax.pdf="},
			env:   wire.Env{"PATH": "/:~:~/..:~/.cargo:~/.local:~/.config:~/.config/gh:~/.ssh/bin:~/Documents:~/missing::/usr/bin"},
			want:  wire.Env{"PATH": "/usr/bin"},
		},
		"private folders that look like installations": {
			files:  []string{"bin/tool", "pyvenv.cfg=", ".local/bin/tool", ".local/conda-meta/x=", ".local/share/x=", "bin/key -> ~/.ssh/id"},
			env:    wire.Env{"PATH": "~/bin:~/.local/bin", "VIRTUAL_ENV": "~"},
			mounts: "~/.local/bin ~/bin",
			want:   wire.Env{"VIRTUAL_ENV": ""},
		},
		"symlinks in the project": {
			files: []string{
				"secret/bin/tool", "project/a -> ~/secret/bin", "project/node_modules/.bin/tool -> ~/secret/bin/tool",
				"bin/tool -> ~/project/node_modules/.bin/tool", "via -> project/a", "project/ca.pem -> ~/.cargo/credentials.toml",
			},
			env:    wire.Env{"PATH": "~/project/a:~/project/node_modules/.bin:node_modules/.bin:~/bin:~/via", "SSL_CERT_FILE": "~/project/ca.pem"},
			mounts: "~/bin",
			want:   wire.Env{"PATH": "~/project/a:~/project/node_modules/.bin:node_modules/.bin:~/bin"},
		},
		"a symlink loop": {
			files: []string{"a -> b", "b -> a"},
			env:   wire.Env{"PATH": "~/a:/usr/bin"},
			want:  wire.Env{"PATH": "/usr/bin"},
		},
		"certificates and other variables": {
			files:  []string{"corp.pem="},
			env:    wire.Env{"PATH": "/usr/bin", "SSL_CERT_FILE": "~/corp.pem", "SSL_CERT_DIR": "~", "TZ": "UTC", "HTTPS_PROXY": "http://u:p@proxy.test"},
			mounts: "~/corp.pem",
			want:   wire.Env{"SSL_CERT_DIR": "", "HTTPS_PROXY": ""},
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			home := machine(t, tt.files...)
			got := find(home, tt.env)
			var mounts []string
			for _, m := range got.Mounts {
				if m.Writable {
					t.Errorf("%s is writable", m.Path)
				}
				mounts = append(mounts, strings.ReplaceAll(strings.TrimSuffix(m.Path+"="+m.Source, "="), home, "~"))
			}
			if diff := cmp.Diff(tt.mounts, strings.Join(mounts, " ")); diff != "" {
				t.Errorf("mounts (-want +got):\n%s", diff)
			}
			want := wire.Env{"HOME": home}
			for _, env := range []wire.Env{tt.env, tt.want} {
				for name, value := range env {
					want[name] = strings.ReplaceAll(value, "~", home)
					if value == "" {
						delete(want, name)
					}
				}
			}
			if diff := cmp.Diff(want, got.Env); diff != "" {
				t.Errorf("environment (-want +got):\n%s", diff)
			}
		})
	}
}

func TestInProject(t *testing.T) {
	home := machine(t, "bin/tool", "project/bin/tool", "via -> project/bin", "project/out -> ~/bin", "project2/tool")
	for path, want := range map[string]bool{
		"project": true, "project/missing": true, "via/tool": true, "project/out/tool": true,
		"bin/tool": false, "missing": false, "project2/tool": false,
	} {
		if got := toolchain.InProject(filepath.Join(home, path), home+"/project"); got != want {
			t.Errorf("InProject(%s) = %v", path, got)
		}
	}
}
