package runner

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
)

// markSteeringDotenv makes a dotenv file subject to trust if it can change what a runner executes. It can if it sets a
// variable that a runner or a shell obeys, or has shell syntax in a value that a template may paste into a script. Any
// other dotenv file stays data.
func (p *Project) markSteeringDotenv() (marked []wire.Steering) {
	var dotenvs []*FoundFile
	for _, path := range slices.Sorted(maps.Keys(p.Files)) {
		if f := p.Files[path]; f.Dotenv {
			dotenvs = append(dotenvs, f)
		}
	}
	if len(dotenvs) == 0 {
		return nil
	}
	read := p.templateVariables()
	addExpanded(read, dotenvs)
	for _, f := range dotenvs {
		if f.Role != events.RoleData {
			continue
		}
		variables := variablesIn(f.FoundAt, f.Content)
		var obeyedNames, pastedNames []string
		for _, v := range variables {
			if p.obeys(v.name) {
				obeyedNames = append(obeyedNames, v.name)
			} else if !v.plain && (read[v.name] || read[anyVariable]) {
				pastedNames = append(pastedNames, v.name)
			}
		}
		steering := wire.Steering{Path: f.Path, Lines: linesFor(slices.Concat(obeyedNames, pastedNames), variables)}
		if len(obeyedNames) > 0 {
			steering.Reasons = []string{"it sets " + wire.SomeNames(obeyedNames) + ", which a runner or a shell obeys"}
		}
		if len(pastedNames) > 0 {
			steering.Reasons = append(steering.Reasons, "it has shell syntax in "+wire.SomeNames(pastedNames)+", which a template may paste into a script")
		}
		if len(steering.Reasons) > 0 {
			f.Role, marked = events.RoleOverride, append(marked, steering)
		}
	}
	return marked
}

// linesFor returns the lines that make up the named variables' values, with those of the variables
// that they expand. It returns none if a value may go on past its line.
func linesFor(names []string, variables []variable) (lines []int) {
	byName := map[string][]variable{}
	for _, v := range variables {
		byName[v.name] = append(byName[v.name], v)
	}
	for len(names) > 0 {
		name := names[0]
		names = names[1:]
		for _, v := range byName[name] {
			if v.text == "" {
				return nil
			}
			lines = append(lines, v.line)
			names = append(names, expandedIn(v.text)...)
		}
		delete(byName, name)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// commonlyObeyed matches the variables that choose what any program or shell executes.
var commonlyObeyed = lazy.Regexp(`^(?:LD_\w|BASH_\w|(?:SHELLOPTS|PATH|CI)$)`)

// obeys reports whether a variable chooses what a runner or a shell executes.
func (p *Project) obeys(variable string) bool {
	return commonlyObeyed().MatchString(variable) || slices.ContainsFunc(p.runners, func(r loaded) bool { return r.spec.Obeys(variable) })
}

// A variable is one assignment in a dotenv file.
type variable struct {
	name  string
	plain bool // the value cannot start a command, wherever it is pasted
	line  int
	// text is that line, if it is a comment or one assignment that surely ends with it.
	text string
}

const plainText = "[^;&|<>()$`\\\\'\"\r\n]*"

var (
	plainValue     = lazy.Regexp(`^` + plainText + `$`)
	commentOrBlank = lazy.Regexp(`^[ \t]*(?:#[^\r]*)?\s*$`)
	wholeLine      = lazy.Regexp(`^[ \t]*(?:#|(?:export[ \t]+)?\w+[ \t]*=[ \t]*(?:"[^"\\]*"|'[^'\\]*'|[^"'\\` + "`" + `]*)(?:[ \t]+#.*)?\s*$)`)
	// assignment is not tied to the start of a line, so that it holds for every dialect of dotenv.
	assignment     = lazy.Regexp(`(?:^|[^\w$])(\w+)["']?\s*[=:]`)
	plainLineValue = lazy.Regexp(`^[ \t]*(?:"` + plainText + `"|'` + plainText + `'|` + plainText + `?)(?:[ \t]+#.*)?[ \t\r]*(?:\n|$)`)
)

// variablesIn returns all that a runner may take for an assignment in a file, and maybe more.
func variablesIn(path string, content []byte) []variable {
	text := strings.TrimPrefix(string(content), "\ufeff")
	decoders := map[string]func([]byte, any) error{
		".json": json.Unmarshal, ".toml": toml.Unmarshal, ".yaml": yaml.Unmarshal, ".yml": yaml.Unmarshal,
	}
	var variables []variable
	if decode := decoders[filepath.Ext(path)]; decode != nil {
		var values map[string]any
		if decode([]byte(text), &values) == nil {
			for name, value := range values {
				variables = append(variables, variable{name: name, plain: plainValue().MatchString(fmt.Sprint(value))})
			}
			return variables
		}
		// A runner may well read what we cannot, so the file counts as setting anything.
		return []variable{{name: "PATH"}}
	}
	inValue := false // set once a value may span lines, where a # starts no comment
	for i, line := range strings.SplitAfter(text, "\n") {
		if !inValue && commentOrBlank().MatchString(line) {
			continue
		}
		matches := assignment().FindAllStringSubmatchIndex(line, -1)
		// The first value extends to the end of the line, so its result applies to any other match.
		plain := len(matches) > 0 && plainLineValue().MatchString(line[matches[0][1]:])
		whole := len(matches) > 0 && wholeLine().MatchString(line)
		inValue = inValue || !whole
		for _, span := range matches {
			v := variable{name: line[span[2]:span[3]], plain: plain, line: i}
			if whole {
				v.text = line
			}
			variables = append(variables, v)
		}
	}
	return variables
}

// addExpanded adds to names the variables that they are made from in dotenv files: A, if names has B and B=${A}. For a
// value that may span lines, it adds every variable that the file expands.
func addExpanded(names map[string]bool, dotenvs []*FoundFile) {
	madeFrom := map[string][]string{} // by a variable's name, or by a file's path
	for _, f := range dotenvs {
		madeFrom[f.FoundAt] = expandedIn(string(f.Content))
		for _, v := range variablesIn(f.FoundAt, f.Content) {
			madeFrom[v.name] = append(madeFrom[v.name], expandedIn(v.text)...)
			if v.text == "" && !v.plain {
				madeFrom[v.name] = append(madeFrom[v.name], f.FoundAt)
			}
		}
	}
	for queue := slices.Collect(maps.Keys(names)); len(queue) > 0; queue = queue[1:] {
		for _, name := range madeFrom[queue[0]] {
			if !names[name] {
				names[name], queue = true, append(queue, name)
			}
		}
	}
}

var expansion = lazy.Regexp(`\$\{?(\w+)`)

func expandedIn(text string) (names []string) {
	for _, match := range expansion().FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}
