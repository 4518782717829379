package quoting

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/runclerk/runclerk/events/wire"
)

var namePattern = regexp.MustCompile(`[A-Za-z_]\w*`)

// ContentVariable matches the name of a variable that holds content, or the start of one.
var ContentVariable = regexp.MustCompile(wire.ContentPrefix + `\w*`)

// Follow returns a [*Refusal] if a script hands a value to something that reads it as code.
func Follow(scripts ...Script) error {
	for _, s := range scripts {
		if refusal := s.follow(); refusal != nil {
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
		for _, name := range ContentVariable.FindAllString(s.Text, -1) {
			variables[name] = name
		}
		s.Variables = variables
		refusal := s.follow()
		return refusal != nil && refusal.Executes
	})
}

func (s Script) follow() *Refusal {
	if len(s.pasted) == 0 && len(s.Variables) == 0 {
		return nil
	}
	file, refusal := s.parse("")
	switch {
	case refusal == nil:
		return s.followParsed(file)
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
	pasted    []span
	carriers  map[string]string // the script's Variables, and those that it assigns from a value
	functions map[string]bool
	local     map[syntax.Node]bool // the nodes inside functions
	evaluated map[string]bool      // the variables whose value the shell runs, or computes with
	spread    bool                 // a variable gained a value in this pass
	refusal   *Refusal
}

func (s Script) followParsed(file *syntax.File) *Refusal {
	sh := &shell{
		pasted: s.pasted, carriers: map[string]string{}, functions: map[string]bool{}, local: map[syntax.Node]bool{},
		evaluated: map[string]bool{"BASH_ENV": true, "PS4": true}, spread: true,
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
		sh.refuse(Refusal{Name: sh.carriers[variable], Cause: "the shell evaluates the variable " + variable})
	}
	return sh.refusal
}

// refuse keeps the first refusal, or the first of a value that is executed. One with no name is of no value.
func (sh *shell) refuse(r Refusal) {
	if r.Name != "" && (sh.refusal == nil || r.Executes && !sh.refusal.Executes) {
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
			case syntax.DplOut: // bash expands the target of >& twice
				sh.evaluate(redirect)
			case syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc, syntax.RdrIn:
				sh.feed(node, sh.reaching(redirect))
			default:
			}
		}
	case *syntax.BinaryCmd:
		if node.Op == syntax.Pipe || node.Op == syntax.PipeAll {
			sh.feed(node.Y, sh.reaching(node.X))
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
	if node.Excl && node.Index == nil || node.Exp != nil && node.Exp.Op == syntax.OtherParamOps && node.Exp.Word.Lit() == "P" {
		sh.evaluate(node)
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
		case arg.Name != nil && arg.Value != nil && strings.ContainsAny(flags, "aA"): // bash reads "(...)" in it as a list
			sh.evaluate(arg.Value)
		case arg.Name == nil && arg.Value != nil:
			sh.doubt("the shell takes it for the name of a variable", []*syntax.Word{arg.Value})
			flags += arg.Value.Lit()
		}
	}
}

// evaluate refuses what reaches a place where bash does arithmetic. There a bare name is a
// variable, and a value such as a[$(command)] runs the command.
func (sh *shell) evaluate(node syntax.Node) {
	name := sh.reaching(node)
	for inner := range syntax.Preorder(node) {
		if word, ok := inner.(*syntax.Word); ok {
			text, _ := spellParts(word.Parts)
			for _, variable := range namePattern.FindAllString(text, -1) {
				name = cmp.Or(name, sh.carriers[variable])
			}
		}
	}
	sh.refuse(Refusal{Name: name, Cause: "the shell evaluates it, as arithmetic or as the name of a variable"})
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
