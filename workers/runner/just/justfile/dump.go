package justfile

import (
	"encoding/json"
	"slices"
)

// A module is a justfile as `just --dump --dump-format json` prints it.
type module struct {
	Aliases     map[string]alias
	Assignments map[string]struct {
		Value  expression
		Export bool
	}
	First    string // the default recipe
	Modules  map[string]*module
	Recipes  map[string]*recipe
	Settings settings
}

type alias struct {
	Target     string // without its module's path
	Attributes attributes
}

type settings struct {
	DefaultList         bool      `json:"default_list"`
	DotenvCommand       oneOrMany `json:"dotenv_command"`
	DefaultScript       bool      `json:"default_script"`
	DotenvFilename      oneOrMany `json:"dotenv_filename"`
	DotenvLoad          bool      `json:"dotenv_load"`
	DotenvOverride      bool      `json:"dotenv_override"`
	DotenvPath          oneOrMany `json:"dotenv_path"`
	DotenvRequired      bool      `json:"dotenv_required"`
	Export              bool
	PositionalArguments bool `json:"positional_arguments"`
	Shell               *interpreter
	WorkingDirectory    string `json:"working_directory"`
}

type interpreter struct {
	Command   string
	Arguments []string
}

func (i *interpreter) words() []string { return append([]string{i.Command}, i.Arguments...) }

type recipe struct {
	Name         string
	Doc          string
	Attributes   attributes
	Body         [][]expression // lines of text and of interpolations, which are lists of one expression
	Dependencies []dependency
	Parameters   []parameter
	Private      bool
	Shebang      bool
}

type dependency struct {
	Recipe    string // without its module's path before just 1.57
	Arguments []expression
}

type parameter struct {
	Name, Kind, Help string
	Long, Short      string
	Default, Value   *expression
	Pattern          oneOrMany
	Min              int
	Export           bool
	Flag, Multiple   bool
}

func (p parameter) variadic() bool { return p.Kind != "singular" || p.Multiple }

// oneOrMany is a field that was one string before just made it a list.
type oneOrMany []string

func (s *oneOrMany) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*s = []string{""}
		return json.Unmarshal(data, &(*s)[0])
	}
	return json.Unmarshal(data, (*[]string)(s))
}

// An expression is a literal, or a list that starts with an operator.
type expression struct {
	literal   string
	isLiteral bool
	list      []expression
}

func (e *expression) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"':
		e.isLiteral = true
		return json.Unmarshal(data, &e.literal)
	case '[':
		return json.Unmarshal(data, &e.list)
	case '{': // an attribute's named arguments
		var fields map[string]expression
		err := json.Unmarshal(data, &fields)
		for _, field := range fields {
			e.list = append(e.list, field)
		}
		return err
	}
	return nil
}

func (e expression) operator() string {
	if len(e.list) == 0 {
		return ""
	}
	return e.list[0].literal
}

// operand returns the literal that follows the operator: a variable's or function's name, or a backtick's text.
func (e expression) operand() string {
	if len(e.list) < 2 {
		return ""
	}
	return e.list[1].literal
}

// An attribute is printed as its name, or as an object with its name as the only key.
type attribute struct {
	name  string
	value expression
	raw   json.RawMessage
}

func (a *attribute) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &a.name)
	}
	var object map[string]json.RawMessage
	if err := json.Unmarshal(data, &object); err != nil {
		return err
	}
	for a.name, a.raw = range object {
		if err := json.Unmarshal(a.raw, &a.value); err != nil {
			return err
		}
	}
	return nil
}

type attributes []attribute

func (as attributes) has(name string) bool {
	return slices.ContainsFunc(as, func(a attribute) bool { return a.name == name })
}
