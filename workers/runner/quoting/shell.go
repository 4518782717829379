package quoting

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var (
	holePattern = regexp.MustCompile(holePrefix + `(\d+)_`)
	namePattern = regexp.MustCompile(`[A-Za-z_]\w*`)
)

// A shell follows parameters through one parsed script.
type shell struct {
	*Script
	uses      Uses
	carriers  map[string][]string // Variables, and those that the script assigns from them
	functions map[string]bool
	local     map[syntax.Node]bool // the nodes inside functions
	typed     bool                 // some variable evaluates what is assigned to it
	spread    bool                 // a variable gained a parameter in this pass
}

func parse(text string) (*syntax.File, error) {
	return syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(text), "")
}

// TakesArguments reports whether words appended to the script would be arguments of its last command.
func (s *Script) TakesArguments() bool {
	const last = "RUNCLERK_LAST"
	file, err := parse(s.text.String() + " " + last)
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

// judgeShell reports false if the script cannot be read as every shell would read it.
func (s *Script) judgeShell(uses Uses) bool {
	text := s.text.String()
	file, err := parse(text)
	// bash ends $'\'' one quote later than dash does.
	if err != nil || strings.Contains(text, "$'") && strings.Contains(text, `\'`) {
		return false
	}
	sh := &shell{Script: s, uses: uses, carriers: map[string][]string{}, functions: map[string]bool{}, local: map[syntax.Node]bool{}, spread: true}
	maps.Copy(sh.carriers, s.Variables)
	sh.judgeHoles(file)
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
	for name, parameters := range sh.carriers {
		// The shell itself runs what these two hold.
		runs := name == "BASH_ENV" || name == "PS4"
		uses.Add(Use{Runs: runs, Strict: sh.typed}, parameters...)
	}
	return true
}

// judgeHoles gives each hole the rule of the quotes round it.
func (sh *shell) judgeHoles(file *syntax.File) {
	placed := map[int]Use{}
	var path []syntax.Node
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil {
			path = path[:len(path)-1]
			return true
		}
		path = append(path, node)
		for _, i := range sh.holesIn(literal(node)) {
			placed[i] = sh.holes[i].use(path)
		}
		return true
	})
	for i, h := range sh.holes {
		use, found := placed[i]
		sh.uses.Add(Use{Strict: use.Strict || !found || h.adrift, Except: use.Except}, h.parameters...)
	}
}

// use judges a hole that lies in the last node of path.
func (h hole) use(path []syntax.Node) Use {
	if slices.ContainsFunc(path, rereads) {
		return Use{Strict: true}
	}
	switch node := path[len(path)-1].(type) {
	case *syntax.SglQuoted:
		if h.form == Raw {
			return Use{Except: "'"}
		}
		if h.form == Quoted && holePattern.FindString(node.Value) == node.Value {
			return Use{}
		}
	case *syntax.Lit:
		// A value that ends a "$name" would lengthen the name, and so is never found here.
		if _, quoted := path[len(path)-2].(*syntax.DblQuoted); quoted && h.form == Raw {
			return Use{Except: "\"$`\\"}
		}
	}
	return Use{Strict: true}
}

// rereads reports whether quotes inside the node may mean something else than they do in a plain word.
func rereads(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.File, *syntax.Stmt, *syntax.CallExpr, *syntax.BinaryCmd, *syntax.Block, *syntax.Subshell,
		*syntax.IfClause, *syntax.WhileClause, *syntax.ForClause, *syntax.WordIter, *syntax.CaseClause, *syntax.CaseItem,
		*syntax.FuncDecl, *syntax.TimeClause, *syntax.DeclClause, *syntax.TestClause, *syntax.UnaryTest,
		*syntax.BinaryTest, *syntax.ParenTest, *syntax.Word, *syntax.Lit:
		return false
	case *syntax.Assign:
		return node.Index != nil
	case *syntax.SglQuoted:
		return node.Dollar
	case *syntax.DblQuoted:
		return node.Dollar
	case *syntax.CmdSubst:
		return node.Backquotes
	case *syntax.Redirect:
		return node.Op == syntax.Hdoc || node.Op == syntax.DashHdoc
	}
	return true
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
			sh.feed(node, sh.reaching(redirect))
			if redirect.Op == syntax.DplOut { // bash expands the target of >& twice
				sh.evaluate(redirect)
			}
		}
	case *syntax.BinaryCmd:
		if node.Op == syntax.Pipe || node.Op == syntax.PipeAll {
			sh.feed(node.Y, sh.reaching(node.X))
		}
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		sh.evaluate(node)
	case *syntax.BinaryTest:
		if strings.HasPrefix(node.Op.String(), "-") {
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
	if node.Excl || node.Exp != nil && node.Exp.Op == syntax.OtherParamOps {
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

// declare covers declare -i and its like, after which even a plain assignment is evaluated.
func (sh *shell) declare(node *syntax.DeclClause) {
	for _, arg := range node.Args {
		if arg.Name != nil || arg.Value == nil {
			continue
		}
		if flag := arg.Value.Lit(); flag != "-r" && flag != "-x" {
			sh.evaluate(node)
			sh.typed = sh.typed || strings.HasPrefix(flag, "-") && strings.ContainsAny(flag, "in")
		}
	}
}

// evaluate marks what reaches a place where bash does arithmetic. There a bare name is a variable,
// and a value such as a[$(command)] runs the command.
func (sh *shell) evaluate(node syntax.Node) {
	sh.uses.Add(Use{Strict: true}, sh.reaching(node)...)
	for inner := range syntax.Preorder(node) {
		for _, name := range namePattern.FindAllString(literal(inner), -1) {
			sh.uses.Add(Use{Strict: true}, sh.carriers[name]...)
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

func (sh *shell) carry(variable string, parameters []string) {
	for _, name := range parameters {
		if !slices.Contains(sh.carriers[variable], name) {
			sh.carriers[variable] = append(slices.Clip(sh.carriers[variable]), name)
			sh.spread = true
		}
	}
}

// reaching returns the parameters whose values can show anywhere in the node.
func (sh *shell) reaching(node syntax.Node) []string {
	var parameters []string
	for inner := range syntax.Preorder(node) {
		for _, i := range sh.holesIn(literal(inner)) {
			parameters = append(parameters, sh.holes[i].parameters...)
		}
		if exp, ok := inner.(*syntax.ParamExp); ok && exp.Param != nil && !exp.Length {
			name := exp.Param.Value
			if n, _ := strconv.Atoi(name); n > 0 || name == "*" || name == "@" {
				name = sh.positional(inner)
			}
			parameters = append(parameters, sh.carriers[name]...)
		}
	}
	return parameters
}

func (sh *shell) holesIn(text string) []int {
	if !strings.Contains(text, holePrefix) {
		return nil
	}
	var found []int
	for _, match := range holePattern.FindAllStringSubmatch(text, -1) {
		if i, err := strconv.Atoi(match[1]); err == nil && i < len(sh.holes) {
			found = append(found, i)
		}
	}
	return found
}

func literal(node syntax.Node) string {
	switch node := node.(type) {
	case *syntax.Lit:
		return node.Value
	case *syntax.SglQuoted:
		return node.Value
	}
	return ""
}
