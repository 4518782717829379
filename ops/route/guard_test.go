package route

import (
	"path/filepath"
	"testing"
)

func TestEditsLeaveAloneWhatAShellOrGitReadsOutsideTheSandbox(t *testing.T) {
	home := t.TempDir()
	homes := FindHomes(func(name string) string { return map[string]string{"HOME": home}[name] })
	entry := Entry{DataDir: filepath.Join(home, "data"), Executable: filepath.Join(home, "runclerk")}
	project := filepath.Join(home, "project")
	for _, path := range []string{"~/.zlogin", "~/.zlogout", "~/.bash_logout", "~/.bash_aliases", "~/.gitconfig", "~/.config/git/config", "~/.codex/.env",
		".git", ".git/config", ".git/config.worktree", ".git/modules/lib/hooks/pre-commit"} {
		if entry.checkEdits(homes, project, path) == nil {
			t.Errorf("an edit to %s is let through", path)
		}
	}
	for _, path := range []string{"main.go", "testdata/.zlogin", ".gitconfig", ".gitignore", ".github/workflows/ci.yml"} {
		if err := entry.checkEdits(homes, project, path); err != nil {
			t.Errorf("an edit to %s is refused: %v", path, err)
		}
	}
}
