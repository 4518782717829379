package quoting

import (
	"path"
	"slices"
	"strings"
)

// A kind is what a program does with its arguments, where that is more than reading them as data. No list can be
// complete: we cannot know what a project's own program does with an argument.
type kind int

const (
	ordinary    kind = iota
	evaluator        // runs its arguments as shell code
	interpreter      // runs its first operand, the value of -c or -e, or its input
	client           // runs the value of -c or -e, or else its input
	opener           // a client that opens its first operand, and runs the next
	launcher         // runs its first operand as a program
	taskRunner       // pastes its arguments into further scripts
	assigner         // takes its arguments for names of variables, whose subscripts bash evaluates
)

func kindOf(program string) kind {
	switch strings.TrimRight(path.Base(program), "0123456789.") {
	case "eval", "trap", "alias", "ssh", "su", "runuser", "watch", "parallel", "tmux", "compgen", "nix-shell",
		"hyperfine", "watchexec", "concurrently":
		return evaluator
	case "sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "nu", "pwsh", "source", "",
		"python", "node", "deno", "bun", "perl", "ruby", "php", "lua", "Rscript", "julia", "tclsh", "awk", "gawk", "mawk", "sed":
		return interpreter // "" is what is left of "."
	case "script", "psql", "mysql", "mariadb", "mongosh", "cqlsh":
		return client
	case "sqlite", "duckdb":
		return opener
	case "exec", "command", "builtin", "env", "sudo", "doas", "nohup", "nice", "ionice", "time", "timeout", "xargs",
		"flock", "chroot", "setsid", "stdbuf", "npx", "bunx", "uvx":
		return launcher
	case "just", "mise", "make":
		return taskRunner
	case "read", "unset", "mapfile", "readarray", "wait":
		return assigner
	}
	return ordinary
}

// leadsWithFile reports whether a launcher has a file as its first operand, and the program after that.
func leadsWithFile(program string) bool {
	return slices.Contains([]string{"flock", "chroot"}, path.Base(program))
}

// takesText reports whether a program is known to run nothing that follows its -c or -e.
func takesText(program string) bool {
	return slices.Contains([]string{
		"echo", "printf", "test", "[", "grep", "egrep", "fgrep", "zgrep", "pgrep", "rg", "ag", "wc", "head", "tail", "cut", "tr", "sort", "uniq",
		"cat", "ls", "du", "stat", "realpath", "readlink", "diff", "tar", "gzip", "gunzip", "xz", "zstd", "sha256sum", "curl", "wget",
		"cc", "gcc", "g++", "clang", "pip", "pytest", "rspec",
	}, path.Base(program))
}

// launches reports whether a program with this first argument, like `uv run`, runs its next operand.
func launches(program, first string) bool {
	return slices.Contains([]string{
		"uv run", "poetry run", "pipenv run", "pdm run", "conda run", "bundle exec", "npm exec", "pnpm exec", "pnpm dlx", "yarn exec",
	}, path.Base(program)+" "+first)
}
