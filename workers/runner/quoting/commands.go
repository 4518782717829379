package quoting

import (
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A kind is what a program does with its arguments, where that is more than reading them as data.
// No list can be whole: what a program of the project's own does with an argument is its business.
type kind int

const (
	ordinary    kind = iota
	evaluator        // runs all of its arguments as shell code
	interpreter      // runs its first operand, the value of -c or -e, or its input
	launcher         // runs its first operand as a program
	taskRunner       // pastes its arguments into further scripts
	rereader         // gives some arguments a syntax that can start a command
)

func kindOf(program string) kind {
	switch strings.TrimRight(path.Base(program), "0123456789.") {
	case "eval", "trap", "alias", "ssh", "su", "watch", "parallel":
		return evaluator
	case "sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "nu", "pwsh", "source", "",
		"python", "node", "deno", "bun", "perl", "ruby", "php", "lua", "awk", "gawk":
		return interpreter // "" is what is left of "."
	case "exec", "command", "builtin", "env", "sudo", "doas", "nohup", "nice", "time", "timeout", "xargs",
		"setsid", "stdbuf", "npx", "bunx", "uvx":
		return launcher
	case "just", "mise", "make":
		return taskRunner
	case "sed", "find", "read", "unset", "mapfile", "readarray", "getopts", "wait", "compgen", "nix-shell", "hyperfine", "watchexec":
		return rereader
	}
	return ordinary
}

// call judges the arguments of one simple command.
func (sh *shell) call(words []*syntax.Word) {
	if len(words) == 0 {
		return
	}
	sh.uses.Add(Use{Runs: true}, sh.reaching(words[0])...)
	program, known := spelling(words[0])
	args := words[1:]
	switch k := kindOf(program); {
	case !known || k == rereader || program == "printf" && sh.mayAssign(args) || (program == "test" || program == "[") && hasWord(args, "-v"):
		sh.mark(Use{Strict: true}, args)
	case sh.functions[program]:
		for _, arg := range args {
			sh.carry(functionArguments, sh.reaching(arg))
		}
	case program == "set":
		for _, arg := range args {
			sh.carry(sh.positional(arg), sh.reaching(arg))
		}
	case k == evaluator:
		sh.mark(Use{Runs: true}, args)
	case k == interpreter:
		sh.interpret(program, args)
	case k == launcher:
		sh.call(operands(args))
		sh.mark(Use{Strict: true}, args[:len(args)-len(operands(args))])
		sh.callWithin(args)
	case k == taskRunner:
		sh.forward(args)
	case launches(program, args):
		sh.call(operands(args[1:]))
		sh.callWithin(args)
	case program != "echo" && program != "printf":
		sh.callWithin(args)
	}
}

// callWithin finds a shell that another program starts, as in `docker run image sh -c SCRIPT`.
func (sh *shell) callWithin(args []*syntax.Word) {
	for i, arg := range args {
		program, known := spelling(arg)
		if k := kindOf(program); known && namePattern.MatchString(program) && (k == interpreter || k == evaluator || k == taskRunner) {
			// The word may as well be data, as in `cargo watch`, unless a script plainly follows.
			if k == interpreter && slices.ContainsFunc(args[i:], isCodeFlag) {
				sh.call(args[i:])
			} else if k != interpreter {
				sh.mark(Use{Strict: true}, args[i:])
			}
			return
		}
	}
}

func (sh *shell) interpret(program string, args []*syntax.Word) {
	code := slices.IndexFunc(args, isCodeFlag)
	inline := code >= 0 && (IsShell([]string{program}) || code < len(args)-len(operands(args)))
	if inline {
		sh.mark(Use{Strict: true}, args[:code])
		args = args[code+1:]
	}
	rest := operands(args)
	sh.mark(Use{Strict: true}, args[:len(args)-len(rest)])
	if len(rest) == 0 {
		return
	}
	sh.mark(Use{Runs: true}, rest[:1])
	script, whole := spelling(rest[0])
	switch {
	case strings.HasSuffix(program, "awk") || slices.ContainsFunc(rest, isCodeFlag):
		sh.mark(Use{Strict: true}, rest) // an option's value may have passed for the operand
	case !inline || !IsShell([]string{program}):
	case !whole || strings.Contains(script, `\`):
		sh.mark(Use{Strict: true}, rest)
	default:
		var handed []string
		for _, arg := range rest[1:] {
			handed = append(handed, sh.reaching(arg)...)
		}
		nested := Script{Variables: maps.Clone(sh.carriers)}
		nested.Variables["0"], nested.Variables[Positional] = handed, handed
		nested.Text(script)
		nested.Judge([]string{program}, sh.uses)
	}
}

func (sh *shell) forward(args []*syntax.Word) {
	rest := operands(args)
	if len(rest) > 0 && slices.Contains([]string{"exec", "x"}, rest[0].Lit()) {
		if end := slices.IndexFunc(rest, func(w *syntax.Word) bool { return w.Lit() == "--" }); end >= 0 {
			sh.mark(Use{Strict: true}, rest[:end])
			sh.call(rest[end+1:])
			return
		}
	}
	for len(rest) > 0 && slices.Contains([]string{"tasks", "run", "r"}, rest[0].Lit()) {
		rest = operands(rest[1:])
	}
	sh.mark(Use{Forwarded: true}, args)
	sh.mark(Use{Runs: true}, rest[:min(1, len(rest))])
}

// feed judges parameters that reach the standard input of the commands in node.
func (sh *shell) feed(node syntax.Node, parameters []string) {
	if len(parameters) == 0 {
		return
	}
	for inner := range syntax.Preorder(node) {
		call, ok := inner.(*syntax.CallExpr)
		if !ok {
			continue
		}
		for i, word := range call.Args {
			program, known := spelling(word)
			switch k := kindOf(program); {
			case known && k == interpreter && namePattern.MatchString(program) && len(operands(call.Args[i+1:])) == 0:
				sh.uses.Add(Use{Runs: true}, parameters...)
			case i == 0 && (!known || k == evaluator || sh.functions[program] || program == "source" || program == "."),
				slices.Contains([]string{"xargs", "read", "mapfile", "readarray"}, program):
				sh.uses.Add(Use{Strict: true}, parameters...)
			}
		}
	}
}

func (sh *shell) mark(use Use, words []*syntax.Word) {
	for _, word := range words {
		sh.uses.Add(use, sh.reaching(word)...)
	}
}

// mayAssign reports whether printf's arguments may begin with -v, which evaluates a subscript.
func (sh *shell) mayAssign(args []*syntax.Word) bool {
	if len(args) == 0 {
		return false
	}
	format, _ := spelling(args[0])
	return strings.HasPrefix(format, "-v") || strings.HasPrefix(format, holePrefix) || format == ""
}

// launches reports whether the command is one like `uv run`, whose next operand is a program.
func launches(program string, args []*syntax.Word) bool {
	return len(args) > 0 && slices.Contains([]string{
		"uv run", "poetry run", "pipenv run", "pdm run", "conda run", "bundle exec", "npm exec", "pnpm exec", "pnpm dlx", "yarn exec",
	}, path.Base(program)+" "+args[0].Lit())
}

// operands drops the leading options, assignments and numbers.
func operands(args []*syntax.Word) []*syntax.Word {
	for i, arg := range args {
		text, _ := spelling(arg)
		name, _, assigns := strings.Cut(text, "=")
		assigns = assigns && namePattern.FindString(name) == name && !strings.Contains(name, holePrefix)
		if !assigns && (text == "" || !strings.ContainsAny(text[:1], "-0123456789")) {
			return args[i:]
		}
	}
	return nil
}

func isCodeFlag(word *syntax.Word) bool {
	flag := word.Lit()
	if len(flag) > 1 && len(flag) < 7 && flag[0] == '-' && flag[1] != '-' {
		return strings.Contains(flag, "c") || strings.HasSuffix(flag, "e")
	}
	return flag == "--eval" || flag == "--command" || flag == "-Command"
}

func hasWord(words []*syntax.Word, text string) bool {
	return slices.ContainsFunc(words, func(w *syntax.Word) bool { return w.Lit() == text })
}

// spelling returns a word's text without quotes, up to its first expansion, and whether that is all of it.
func spelling(word *syntax.Word) (text string, whole bool) {
	text, whole = spellParts(word.Parts)
	return strings.TrimPrefix(text, `\`), whole && !strings.Contains(text, unknownWord) && !strings.Contains(text, holePrefix)
}

func spellParts(parts []syntax.WordPart) (text string, whole bool) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit, *syntax.SglQuoted:
			text += literal(part)
		case *syntax.DblQuoted:
			inner, whole := spellParts(part.Parts)
			if text += inner; !whole {
				return text, false
			}
		default:
			return text, false
		}
	}
	return text, true
}
