package route

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/runclerk/runclerk/events/shellword"
	"github.com/runclerk/runclerk/workers/files"
)

// CodexRules are the files in which a user forbids commands, or wants to be asked. Codex applies them
// to the rewritten command, so the hook asks Codex what they say of the one that was typed.
type CodexRules struct {
	paths []string
	text  string // of them all
}

// FindCodexRules returns the rules of a session that works in dir, in the project at root.
func FindCodexRules(homes Homes, root, dir string) (rules CodexRules) {
	folders := []string{"/etc/codex", homes.Codex}
	if !files.Within(root, dir) {
		dir = root
	}
	for top := cmp.Or(FindRepository(root).Top, root); files.Within(top, dir) && dir != "/"; dir = filepath.Dir(dir) {
		folders = append(folders, filepath.Join(dir, ".codex"))
	}
	for _, folder := range folders {
		entries, _ := os.ReadDir(filepath.Join(folder, "rules")) // What cannot be read is none of Codex's rules either.
		for _, entry := range entries {
			path := filepath.Join(folder, "rules", entry.Name())
			data, _ := os.ReadFile(path)
			if text := string(data); filepath.Ext(path) == ".rules" && (strings.Contains(text, "forbidden") || strings.Contains(text, "prompt")) {
				rules.paths, rules.text = append(rules.paths, path), rules.text+text
			}
		}
	}
	return rules
}

// Restrict reports whether there are any.
func (r CodexRules) Restrict() bool { return len(r.paths) > 0 }

// check refuses a script with a command that the rules do not let run unasked.
func (r CodexRules) check(ctx context.Context, codex, script string) error {
	if !r.Restrict() {
		return nil
	}
	args := []string{"execpolicy", "check", "--resolve-host-executables"}
	for _, path := range r.paths {
		args = append(args, "--rules", path)
	}
	for _, words := range simpleCommands(script) {
		if !strings.Contains(r.text, filepath.Base(words[0])) {
			continue
		}
		var verdict struct{ Decision string }
		out, err := exec.CommandContext(ctx, cmp.Or(codex, "codex"), slices.Concat(args, []string{"--"}, words)...).Output()
		if err == nil {
			err = json.Unmarshal(out, &verdict)
		}
		switch typed := strings.Join(words, " "); {
		case err != nil:
			return fmt.Errorf("`codex execpolicy check` failed on the rules in %s, so nothing was run: %w", strings.Join(r.paths, ", "), err)
		case verdict.Decision == "forbidden":
			return fmt.Errorf("the user's rules forbid `%s`, so nothing was run", typed)
		case verdict.Decision == "prompt":
			return fmt.Errorf("the user's rules want them asked before `%s`, and a hook cannot ask. Nothing was run: ask the user to run it", typed)
		}
	}
	return nil
}

// simpleCommands returns the words of each command in a script, up to the first that the shell would expand.
// Codex itself matches no rule against a script that it cannot parse.
func simpleCommands(script string) (commands [][]string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, isCall := node.(*syntax.CallExpr); isCall {
			if words := literalWords(call.Args); len(words) > 0 {
				commands = append(commands, words)
			}
		}
		return true
	})
	return commands
}

func literalWords(args []*syntax.Word) (words []string) {
	for _, arg := range args {
		word, literal := shellword.Literal(arg.Parts)
		if !literal {
			break
		}
		words = append(words, word)
	}
	return words
}
