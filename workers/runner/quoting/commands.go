package quoting

import (
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/shellword"
	"github.com/runclerk/runclerk/events/wire"
)

// IsInert reports whether a text, put into a script, cannot change what becomes of the words after it.
func IsInert(text string) bool {
	return !strings.ContainsAny(text, "'\"`\\#<$;&|(\n") && !slices.ContainsFunc(strings.Fields(text), func(word string) bool {
		return namePattern().MatchString(word) && kindOf(word) != ordinary
	})
}

// call looks at the arguments of one simple command.
func (sh *shell) call(words []*syntax.Word) {
	if len(words) == 0 {
		return
	}
	sh.refuseExecuted("the task runs it as a command", words[:1])
	program, known := sh.program(words[0])
	args := words[1:]
	if !sh.functions[program] {
		sh.guessScripts(words)
	}
	switch k := kindOf(program); {
	case !known: // It may be a shell, as in "$SHELL" -c.
		if code := slices.IndexFunc(args, isWord("-c")); code >= 0 {
			sh.refuseRisky("it follows -c, after a program that is not known", args[code+1:min(code+2, len(args))])
		}
		sh.callWithin(args)
	case sh.functions[program]:
		for _, arg := range args {
			sh.carry(functionArguments, sh.reaching(arg))
		}
	case program == "set":
		for _, arg := range args {
			sh.carry(sh.positional(arg), sh.reaching(arg))
		}
	case program == "printf":
		sh.printf(args)
	case program == "command" && slices.ContainsFunc(options(args), isWord("-v", "-V")): // It only looks the name up.
	case program == "mapfile", program == "readarray":
		sh.refuseRisky(program+" may take it for a callback", args)
	case k == assigner, (program == "test" || program == "[") && slices.ContainsFunc(args, isWord("-v")):
		sh.checkComputed(program+" takes it for the name of a variable", sh.reachingAny(args))
	case k == evaluator:
		sh.refuseExecuted(program+" runs it", args)
	case k == interpreter:
		sh.interpret(program, args)
	case k == client, k == opener:
		sh.refuseExecuted(program+" runs it", flaggedScripts(args))
		if k == opener {
			sh.refuseExecuted(program+" runs it", afterFile(args))
		}
	case k == launcher && leadsWithFile(program):
		sh.launch(program, afterFile(args))
	case k == launcher:
		sh.launch(program, args)
	case len(args) > 0 && launches(program, args[0].Lit()):
		sh.launch(program, args[1:])
	case k == taskRunner:
		sh.forward(program, args)
	case program != "echo":
		sh.callWithin(args)
	}
}

func (sh *shell) launch(program string, args []*syntax.Word) {
	sh.refuseRisky("it is an option of "+program, options(args))
	sh.call(operands(args))
	sh.callWithin(args)
}

// guessScripts handles the programs that are in none of our lists. A word after -c or -e counts as a script if the task
// itself puts spaces or punctuation in it: "echo $a" is one, and "$a" or "src/$a.c" is not.
func (sh *shell) guessScripts(words []*syntax.Word) {
	if end := slices.IndexFunc(words, func(word *syntax.Word) bool { return takesText(word.Lit()) }); end >= 0 {
		words = words[:end]
	}
	for _, word := range flaggedScripts(words) {
		if text := writtenText(word.Parts); !wire.IsPlain(text) && !setsVariable().MatchString(text) {
			sh.refuseRisky("it is part of what looks like a script, after an option such as -c or -e", []*syntax.Word{word})
		}
	}
}

var (
	// scriptFlag is narrower than [isCodeFlag], since any program may have it: -name is not one.
	scriptFlag   = lazy.Regexp(`^(?:-[a-zA-Z]{0,2}[ce]|-cmd|--(?:command|eval|exec|execute))$`)
	setsVariable = lazy.Regexp(`^\w+=`) // as in docker run -e
)

// flaggedScripts returns the words that hold the value of an option such as -c, -e or --command.
func flaggedScripts(args []*syntax.Word) (scripts []*syntax.Word) {
	for i, arg := range args {
		flag, _ := shellword.Literal(arg.Parts)
		if bare, ok := arg.Parts[0].(*syntax.Lit); ok {
			flag = bare.Value
		}
		flag, _, _ = strings.Cut(flag, "=")
		switch {
		case !scriptFlag().MatchString(flag):
		case flag != arg.Lit(): // The value is in the same word.
			scripts = append(scripts, arg)
		case i+1 < len(args):
			scripts = append(scripts, args[i+1])
		}
	}
	return scripts
}

// afterFile returns the words after the first operand.
func afterFile(args []*syntax.Word) []*syntax.Word {
	rest := operands(args)
	return rest[min(1, len(rest)):]
}

// callWithin finds a shell that another program starts, as in `docker run image sh -c SCRIPT`.
func (sh *shell) callWithin(args []*syntax.Word) {
	seenClient := false // The first one sees the scripts of all.
	for i, arg := range args {
		program, known := sh.program(arg)
		if !known || !namePattern().MatchString(program) {
			continue
		}
		// The word may as well be data, as in `cargo watch`, unless a script plainly follows.
		switch kindOf(program) {
		case interpreter:
			if slices.ContainsFunc(args[i:], isCodeFlag) {
				sh.call(args[i:])
			}
			return
		case client, opener:
			if !seenClient {
				sh.call(args[i:])
			}
			seenClient = true
		case evaluator, taskRunner:
			sh.refuseRisky("it may be an argument of "+program+", which would run it", args[i:])
			return
		default:
		}
	}
}

func (sh *shell) interpret(program string, args []*syntax.Word) {
	isShell, cause := IsShell([]string{program}), program+" runs it"
	// The words after a script's file are that script's own. Every part of sed's script follows an -e.
	own := slices.IndexFunc(args, func(arg *syntax.Word) bool {
		text, _ := shellword.Literal(arg.Parts)
		return text == "-m" || !strings.HasPrefix(text, "-") && strings.ContainsAny(text, "./")
	})
	if own < 0 || program == "sed" {
		own = len(args)
	}
	inline := false
	for i, arg := range args[:own] {
		if isCodeFlag(arg) {
			script := operands(args[i+1:])
			sh.refuseExecuted(cause, script[:min(1, len(script))])
			if isShell && strings.Contains(arg.Lit(), "c") && len(script) > 0 && !inline {
				sh.followInline(program, script[0], script[1:])
			}
			inline = true
		}
	}
	sh.refuseRisky("it is an option of "+program, options(args))
	if !slices.ContainsFunc(options(args), isWord("-")) { // That makes its input the script.
		sh.refuseExecuted(cause, operands(args)[:min(1, len(operands(args)))])
	}
}

// followInline looks into the script of `sh -c SCRIPT ARGUMENTS`.
func (sh *shell) followInline(program string, script *syntax.Word, args []*syntax.Word) {
	text, whole := shellword.Literal(script.Parts)
	if _, singleQuoted := script.Parts[0].(*syntax.SglQuoted); !whole || strings.Contains(text, `\`) && !singleQuoted {
		sh.refuseRisky("it is an argument of a script for "+program+" that is not written out", args)
		return
	}
	nested := Script{Interpreter: []string{program}, Text: text, Variables: maps.Clone(sh.carriers)}
	name := sh.reachingAny(args)
	nested.Variables["0"], nested.Variables[Positional] = name, name
	if refusal := nested.follow(sh.values); refusal != nil {
		sh.refuse(*refusal)
	}
}

func (sh *shell) forward(program string, args []*syntax.Word) {
	rest := operands(args)
	if end := slices.IndexFunc(rest, isWord("--")); end > 0 && slices.Contains([]string{"exec", "x"}, rest[0].Lit()) {
		sh.refuseRisky("it is an option of "+program, rest[:end])
		sh.call(rest[end+1:])
		return
	}
	sh.refuseExecuted("the task hands it to "+program+", which may paste it into a script", args)
}

// printf assigns to a variable, and evaluates its subscript, if its first argument is -v.
func (sh *shell) printf(args []*syntax.Word) {
	if len(args) > 1 && args[0].Lit() == "-v" {
		sh.checkComputed("printf takes it for the name of a variable", sh.reaching(args[1]))
		sh.carry(args[1].Lit(), sh.reachingAny(args))
	} else if len(args) > 0 {
		if text, _ := shellword.Literal(args[0].Parts); text == "" || text[0] == '-' {
			sh.checkComputed("printf may take it for an option", sh.reaching(args[0]))
		}
	}
}

// feed looks at the commands in node, whose standard input comes from source.
func (sh *shell) feed(node, source syntax.Node) {
	name := sh.reaching(source)
	if name == "" {
		return
	}
	for inner := range syntax.Preorder(node) {
		call, ok := inner.(*syntax.CallExpr)
		if !ok {
			continue
		}
		for i, word := range call.Args {
			program, known := sh.program(word)
			k, rest := kindOf(program), call.Args[i+1:]
			switch {
			case !known:
			case k == assigner:
				for _, variable := range rest {
					sh.carry(variable.Lit(), name)
				}
				sh.carry("REPLY", name)
			case k == interpreter && namePattern().MatchString(program) && (readsScript(rest) || slices.ContainsFunc(call.Args[:i], isWord("xargs"))):
				sh.refuse(Refusal{Name: name, Cause: program + " reads it as a script", Executes: true})
			case (k == client || k == opener && len(afterFile(rest)) == 0) && len(flaggedScripts(rest)) == 0 && printsWords(source):
				sh.refuse(Refusal{Name: name, Cause: program + " reads it as a script", Executes: true})
			case i == 0 && (k == evaluator || program == "source" || program == "."):
				sh.refuse(Refusal{Name: name, Cause: program + " may read it as a script"})
			}
		}
	}
}

// printsWords reports whether an input is made of the script's own words, and not of a file that they name.
func printsWords(source syntax.Node) bool {
	for node := range syntax.Preorder(source) {
		switch node := node.(type) {
		case *syntax.Redirect:
			if node.Hdoc != nil || node.Op == syntax.WordHdoc {
				return true
			}
		case *syntax.CallExpr:
			if len(node.Args) > 0 && isWord("echo", "printf")(node.Args[0]) {
				return true
			}
		}
	}
	return false
}

// readsScript reports whether an interpreter with these arguments takes its script from its input.
func readsScript(args []*syntax.Word) bool {
	files := operands(args)
	return len(files) == 0 || files[0].Lit() == "/dev/stdin" ||
		slices.ContainsFunc(options(args), isWord("-", "-s"))
}

// refuseExecuted refuses a value in words that are always run as code.
func (sh *shell) refuseExecuted(cause string, words []*syntax.Word) {
	sh.refuse(Refusal{Name: sh.reachingAny(words), Cause: cause, Executes: true})
}

// refuseRisky refuses a value in words where some text could start a command.
func (sh *shell) refuseRisky(cause string, words []*syntax.Word) {
	sh.refuse(Refusal{Name: sh.reachingAny(words), Cause: cause})
}

func (sh *shell) reachingAny(words []*syntax.Word) string {
	for _, word := range words {
		if name := sh.reaching(word); name != "" {
			return name
		}
	}
	return ""
}

var optionOrNumber = lazy.Regexp(`^-|^\.?[0-9][0-9.]*[smh]?$`)

// operands drops the leading options, assignments and numbers.
func operands(args []*syntax.Word) []*syntax.Word {
	for i, arg := range args {
		text, _ := shellword.Literal(arg.Parts)
		if !isAssignment(arg) && !optionOrNumber().MatchString(text) {
			return args[i:]
		}
	}
	return nil
}

// options returns what [operands] drops, but for the assignments.
func options(args []*syntax.Word) []*syntax.Word {
	return slices.DeleteFunc(slices.Clone(args[:len(args)-len(operands(args))]), isAssignment)
}

// isAssignment reports whether a word starts with NAME=. One that is wholly in quotes may be a pasted value.
func isAssignment(word *syntax.Word) bool {
	text, whole := shellword.Literal(word.Parts)
	_, startsBare := word.Parts[0].(*syntax.Lit)
	name, _, assigns := strings.Cut(text, "=")
	return assigns && namePattern().FindString(name) == name && (startsBare || !whole)
}

func isCodeFlag(word *syntax.Word) bool {
	flag := word.Lit()
	if len(flag) > 1 && len(flag) < 7 && flag[0] == '-' && flag[1] != '-' {
		return strings.Contains(flag, "c") || strings.HasSuffix(flag, "e")
	}
	return slices.Contains([]string{"--eval", "--command", "-Command", "--expression"}, flag)
}

func isWord(texts ...string) func(*syntax.Word) bool {
	return func(w *syntax.Word) bool { return slices.Contains(texts, w.Lit()) }
}

// program returns the program that a word names, if the script spells out at least its last element.
func (sh *shell) program(word *syntax.Word) (name string, known bool) {
	text, whole := shellword.Literal(word.Parts)
	if last, ok := word.Parts[len(word.Parts)-1].(*syntax.Lit); !whole && ok && strings.Contains(last.Value, "/") {
		text, whole = path.Base(last.Value), true
	}
	return strings.TrimPrefix(text, `\`), whole && text != Unknown && sh.pastedIn(word) == ""
}

// writtenText returns a word's text without its quotes and expansions.
func writtenText(parts []syntax.WordPart) (text string) {
	for i, part := range parts {
		if quoted, ok := part.(*syntax.DblQuoted); ok {
			text += writtenText(quoted.Parts)
		} else {
			literal, _ := shellword.Literal(parts[i : i+1])
			text += literal
		}
	}
	return text
}
