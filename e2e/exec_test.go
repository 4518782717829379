package e2e

import "testing"

// execWorld is a trusted repository with shell commands open. policy goes below [exec].
func execWorld(t *testing.T, policy string, project files) *world {
	t.Helper()
	w := newWorld(t, project)
	w.write(files{"runclerk.toml": "[exec]\n" + policy})
	w.commit()
	w.trust()
	return w
}

// sh runs a shell command through runclerk.
func (w *world) sh(command string) outcome {
	w.t.Helper()
	return w.cli("exec", "-c", command)
}

func TestExecIsClosedUntilItsTableIsTrusted(t *testing.T) {
	w := trustedWorld(t, files{"justfile": recipes("hello:\necho hello")})
	w.fails("runclerk setup", "exec", "-c", "touch ran")
	w.write(files{"runclerk.toml": "[exec]\n"})
	w.fails("runclerk setup", "exec", "-c", "touch ran")
	if w.exists("ran") {
		t.Fatal("a command ran with no trusted [exec]")
	}
	w.trust()
	w.must("exec", "-c", "touch ran")
	if !w.exists("ran") {
		t.Error("the command did not run")
	}
}

func TestExecStartsInTheCallersFolder(t *testing.T) {
	w := execWorld(t, "", files{"a folder/file": "text"})
	if got := w.in("a folder").sh("cat file; exit 3"); got.stdout != "text" || got.code != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestExecEditsTaskFilesButNotThePolicy(t *testing.T) {
	w := execWorld(t, "", files{"justfile": recipes("hello:\necho hello")})
	if got := w.sh("echo 'network = [\"*\"]' >> runclerk.toml"); got.code == 0 || w.read("runclerk.toml") != "[exec]\n" {
		t.Errorf("got %+v, and the policy is %q", got, w.read("runclerk.toml"))
	}
	w.must("exec", "--", "sed", "-i", "s/echo hello/echo edited/", "justfile")
	contains(t, w.read("justfile"), "echo edited")
}
