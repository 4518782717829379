package quoting

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/shellword"
	"github.com/runclerk/runclerk/events/wire"
)

var namePattern = lazy.Regexp(`[A-Za-z_]\w*`)

// ContentVariable matches the name of a variable that holds content, or the start of one.
var ContentVariable = lazy.Regexp(wire.ContentPrefix + `\w*`)

// Follow returns a [*Refusal] if a script hands one of the values to something that reads it as code.
func Follow(values []Value, scripts ...Script) error {
	for _, s := range scripts {
		if refusal := s.follow(values); refusal != nil {
			return refusal
		}
	}
	return nil
}

// Executes reports whether one of the scripts is written to run a value, or any content.
func Executes(scripts ...Script) bool {
	return slices.ContainsFunc(scripts, func(s Script) bool {
		variables := map[string]string{}
		maps.Copy(variables, s.Variables)
		for _, name := range ContentVariable().FindAllString(s.Text, -1) {
			variables[name] = name
		}
		s.Variables = variables
		refusal := s.follow(nil)
		return refusal != nil && refusal.Executes
	})
}

func (s Script) follow(values []Value) *Refusal {
	if len(s.pasted) == 0 && len(s.Variables) == 0 {
		return nil
	}
	file, refusal := s.parse("")
	switch {
	case refusal == nil:
		return s.followParsed(file, values)
	case len(s.pasted) == 0:
		return nil // A variable is text in every language.
	}
	return refusal
}

// parse refuses the named value if the script cannot be read as every POSIX shell would read it.
func (s Script) parse(name string) (*syntax.File, *Refusal) {
	if !IsShell(s.Interpreter) {
		language := cmp.Or(programOf(s.Interpreter), "an interpreter that is not known")
		return nil, &Refusal{Name: name, Cause: "it is pasted into a script for " + language + ", where a shell's quotes do not protect it"}
	}
	file, err := parse(s.Text)
	if err == nil {
		for node := range syntax.Preorder(file) {
			if quoted, ok := node.(*syntax.SglQuoted); ok && quoted.Dollar && strings.Contains(quoted.Value, `\'`) {
				return nil, &Refusal{Name: name, Cause: `it is pasted into a script with $'\'', which bash and dash read differently`}
			}
		}
		return file, nil
	}
	return nil, &Refusal{Name: name, Cause: "it is pasted into a script that runclerk cannot parse"}
}

func parse(text string) (*syntax.File, error) {
	return syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(text), "")
}

// TakesArguments reports whether words appended to a script would be arguments of its last command.
func TakesArguments(script string) bool {
	const last = "RUNCLERK_LAST"
	file, err := parse(script + " " + last)
	if err != nil {
		return false
	}
	for node := range syntax.Preorder(file) {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 1 && call.Args[len(call.Args)-1].Lit() == last {
			return true
		}
	}
	return false
}

// A shell follows values through one parsed script.
type shell struct {
	text      string
	values    []Value
	pasted    []span
	carriers  map[string]string // the script's Variables, and those that it assigns from a value
	functions map[string]bool
	local     map[syntax.Node]bool // the nodes inside functions
	evaluated map[string]bool      // the variables whose value the shell computes with
	spread    bool                 // a variable gained a value in this pass
	refusal   *Refusal
}

func (s Script) followParsed(file *syntax.File, values []Value) *Refusal {
	sh := &shell{
		text: s.Text, values: values, pasted: s.pasted, spread: true,
		carriers: map[string]string{}, functions: map[string]bool{}, local: map[syntax.Node]bool{}, evaluated: map[string]bool{},
	}
	maps.Copy(sh.carriers, s.Variables)
	for node := range syntax.Preorder(file) {
		if function, ok := node.(*syntax.FuncDecl); ok && function.Name != nil {
			sh.functions[function.Name.Value] = true
			for inner := range syntax.Preorder(function) {
				sh.local[inner] = true
			}
		}
	}
	for sh.spread {
		sh.spread = false
		for node := range syntax.Preorder(file) {
			sh.follow(node)
		}
	}
	for _, variable := range slices.Sorted(maps.Keys(sh.evaluated)) {
		sh.checkComputed("the shell evaluates the variable "+variable, sh.carriers[variable])
	}
	sh.expandAgain("the shell expands PS4", sh.carriers["PS4"])
	sh.refuse(Refusal{Name: sh.carriers["BASH_ENV"], Cause: "bash runs the file that BASH_ENV names"})
	return sh.refusal
}

// refuse keeps the first refusal, but prefers one with Executes set. It ignores a refusal with no name, which means
// that no value was involved.
func (sh *shell) refuse(r Refusal) {
	if r.Name != "" && (sh.refusal == nil || r.Executes && !sh.refusal.Executes) {
		r.Arrives = true
		sh.refusal = &r
	}
}

// follow looks at what one node does with the values that reach it.
func (sh *shell) follow(node syntax.Node) {
	switch node := node.(type) {
	case *syntax.Assign:
		if node.Name != nil {
			sh.carry(node.Name.Value, sh.reaching(node))
		}
		if node.Index != nil {
			sh.evaluate(node.Index)
		}
	case *syntax.ArrayElem:
		if node.Index != nil {
			sh.evaluate(node.Index)
		}
	case *syntax.WordIter:
		sh.carry(node.Name.Value, sh.reaching(node))
		if !node.InPos.IsValid() {
			sh.carry(node.Name.Value, sh.carriers[sh.positional(node)])
		}
	case *syntax.CallExpr:
		sh.call(node.Args)
	case *syntax.Stmt:
		for _, redirect := range node.Redirs {
			switch redirect.Op {
			case syntax.DplOut:
				sh.expandAgain("bash expands the target of >& twice", sh.reaching(redirect))
			case syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc, syntax.RdrIn:
				sh.feed(node, redirect)
			default:
			}
		}
	case *syntax.BinaryCmd:
		if node.Op == syntax.Pipe || node.Op == syntax.PipeAll {
			sh.feed(node.Y, node.X)
		}
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		sh.evaluate(node)
	case *syntax.BinaryTest:
		if slices.Contains([]string{"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}, node.Op.String()) {
			sh.evaluate(node)
		}
	case *syntax.UnaryTest:
		if node.Op == syntax.TsVarSet || node.Op == syntax.TsRefVar {
			sh.evaluate(node)
		}
	case *syntax.DeclClause:
		sh.declare(node)
	case *syntax.ParamExp:
		sh.expand(node)
	}
}

// expand looks at the forms of ${name} that do more than give a value.
func (sh *shell) expand(node *syntax.ParamExp) {
	if index, ok := node.Index.(*syntax.Word); node.Excl && (!ok || !isWord("@", "*")(index)) {
		sh.evaluate(node)
	}
	if node.Exp != nil && node.Exp.Op == syntax.OtherParamOps && node.Exp.Word.Lit() == "P" {
		sh.expandAgain("the shell expands it as a prompt", sh.reaching(node))
	}
	if node.Index != nil {
		sh.evaluate(node.Index)
	}
	if node.Slice != nil {
		for _, bound := range []syntax.ArithmExpr{node.Slice.Offset, node.Slice.Length} {
			if bound != nil {
				sh.evaluate(bound)
			}
		}
	}
	if node.Param != nil && node.Exp != nil && (node.Exp.Op == syntax.AssignUnset || node.Exp.Op == syntax.AssignUnsetOrNull) {
		sh.carry(node.Param.Value, sh.reaching(node))
	}
}

// declare covers a value that is taken for a name, and declare -i and -n, after which even a plain
// assignment is evaluated.
func (sh *shell) declare(node *syntax.DeclClause) {
	flags := ""
	for _, arg := range node.Args {
		switch {
		case arg.Name != nil && strings.ContainsAny(flags, "in"):
			sh.evaluated[arg.Name.Value] = true
		case arg.Name != nil && arg.Value != nil && strings.ContainsAny(flags, "aA"):
			sh.expandAgain("bash may read it as a list", sh.reaching(arg.Value))
		case arg.Name == nil && arg.Value != nil:
			sh.expandAgain("the shell takes it for a declaration", sh.reaching(arg.Value))
			flags += arg.Value.Lit()
		}
	}
}

// evaluate looks at a place where bash does arithmetic. There a bare name is a variable.
func (sh *shell) evaluate(node syntax.Node) {
	name := sh.reaching(node)
	for inner := range syntax.Preorder(node) {
		if word, ok := inner.(*syntax.Word); ok {
			text, _ := shellword.Literal(word.Parts)
			for _, variable := range namePattern().FindAllString(text, -1) {
				name = cmp.Or(name, sh.carriers[variable])
			}
		}
	}
	sh.checkComputed("the shell evaluates it, as arithmetic or as the name of a variable", name)
}

var (
	// subscript matches a bracket in a script that is not a test command.
	subscript = lazy.Regexp(`[^\s\[]\[`)
	// substitution allows for characters that the script drops, and for a prompt's octal escapes.
	substitution      = lazy.Regexp("`" + `|[$<>]\W*[({]|\\[0-7]{2}`)
	substitutionStart = lazy.Regexp(`[$<>]\W*$`)
	substitutionRest  = lazy.Regexp(`^\W*[({]`)
)

// checkComputed checks a value that bash reads as arithmetic or as a variable's name. There bash expands only a
// subscript, as in a[$(command)], whose brackets may come from a value or from the script.
func (sh *shell) checkComputed(cause, name string) {
	if name != "" && (subscript().MatchString(sh.text) || slices.ContainsFunc(sh.values, func(v Value) bool { return strings.Contains(v.Text, "[") })) {
		sh.expandAgain(cause, name)
	}
}

// expandAgain checks a value that bash expands a second time, where only a substitution is dangerous. name is only the
// first value to reach that place, so it checks every value, and allows for two being joined.
func (sh *shell) expandAgain(cause, name string) {
	if name == "" {
		return
	}
	joins := len(sh.values) > 1 && slices.ContainsFunc(sh.values, func(v Value) bool { return substitutionRest().MatchString(v.Text) })
	for _, v := range sh.values {
		if substitution().MatchString(v.Text) || joins && substitutionStart().MatchString(v.Text) {
			sh.refuse(Refusal{Name: v.Name, Cause: cause, Characters: "$`<>\\"})
		}
	}
}

// functionArguments stands for the positional parameters of all of a script's functions.
const functionArguments = "@()"

// positional returns the carrier that $1 means at a node.
func (sh *shell) positional(node syntax.Node) string {
	if sh.local[node] {
		return functionArguments
	}
	return Positional
}

func (sh *shell) carry(variable, name string) {
	if name != "" && sh.carriers[variable] == "" {
		sh.carriers[variable], sh.spread = name, true
	}
}

// reaching returns the name of a value that can show anywhere in the node, or "".
func (sh *shell) reaching(node syntax.Node) string {
	for inner := range syntax.Preorder(node) {
		name := ""
		switch inner := inner.(type) {
		case *syntax.Lit, *syntax.SglQuoted:
			name = sh.pastedIn(inner)
		case *syntax.ParamExp:
			name = sh.expanded(inner)
		}
		if name != "" {
			return name
		}
	}
	return ""
}

func (sh *shell) pastedIn(node syntax.Node) string {
	start, end := int(node.Pos().Offset()), int(node.End().Offset())
	next := sort.Search(len(sh.pasted), func(i int) bool { return sh.pasted[i].end > start })
	if next < len(sh.pasted) && sh.pasted[next].start < end {
		return sh.pasted[next].name
	}
	return ""
}

func (sh *shell) expanded(node *syntax.ParamExp) string {
	if node.Param == nil || node.Length {
		return ""
	}
	variable := node.Param.Value
	if n, _ := strconv.Atoi(variable); n > 0 || variable == "*" || variable == "@" {
		variable = sh.positional(node)
	}
	return sh.carriers[variable]
}
