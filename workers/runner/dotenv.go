package runner

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// markSteeringDotenv makes a definition of each dotenv file that can change what a runner executes:
// by a variable that a runner or a shell obeys, or by shell syntax in a value that a template may
// paste into a script. Any other dotenv file stays data.
func (p *project) markSteeringDotenv() (marked []wire.Steering) {
	var dotenvs []*file
	for _, path := range slices.Sorted(maps.Keys(p.files)) {
		if f := p.files[path]; f.dotenv && f.Role == events.RoleData {
			dotenvs = append(dotenvs, f)
		}
	}
	if len(dotenvs) == 0 {
		return nil
	}
	read := p.templateVariables()
	for _, f := range dotenvs {
		variables := variablesIn(f.path, f.Content)
		var obeyedNames, pastedNames []string
		for _, v := range variables {
			if obeyed.MatchString(v.name) {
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
			for _, match := range shellRead.FindAllStringSubmatch(v.text, -1) {
				names = append(names, match[1])
			}
		}
		delete(byName, name)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// obeyed matches the variables that choose what a runner or a shell executes.
var obeyed = regexp.MustCompile(`^(?:_*MISE_\w|JUST_\w|LD_\w|BASH_\w|(?:SHELLOPTS|PATH|CI)$)`)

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
	plainValue = regexp.MustCompile(`^` + plainText + `$`)
	wholeLine  = regexp.MustCompile(`^[ \t]*(?:#|(?:export[ \t]+)?\w+[ \t]*=[ \t]*(?:"[^"\\]*"|'[^'\\]*'|[^"'\\` + "`" + `]*)(?:[ \t]+#.*)?\s*$)`)
	// assignment is not tied to the start of a line, so that it holds for every dialect of dotenv.
	assignment     = regexp.MustCompile(`(?:^|[^\w$])(\w+)["']?\s*[=:]`)
	plainLineValue = regexp.MustCompile(`^[ \t]*(?:"` + plainText + `"|'` + plainText + `'|` + plainText + `?)(?:[ \t]+#.*)?[ \t\r]*(?:\n|$)`)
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
				variables = append(variables, variable{name: name, plain: plainValue.MatchString(fmt.Sprint(value))})
			}
			return variables
		}
		// mise may well read what we cannot, so the file counts as setting anything.
		return []variable{{name: "PATH"}}
	}
	for i, line := range strings.SplitAfter(text, "\n") {
		matches := assignment.FindAllStringSubmatchIndex(line, -1)
		// The first value goes to the end of the line, so it speaks for any others.
		plain := len(matches) > 0 && plainLineValue.MatchString(line[matches[0][1]:])
		whole := len(matches) > 0 && wholeLine.MatchString(line)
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

// anyVariable stands for a name that a template computes.
const anyVariable = ""

var (
	// justRead and miseRead match a template's reading of a variable. The name is missing from the
	// match if it is computed.
	justRead = regexp.MustCompile(`\b(?:env|env_var|env_var_or_default)\s*\(\s*(?:x?["']+(\w+)["']+\s*[,)])?`)
	miseRead = regexp.MustCompile(`\bget_env\s*\((?:[^()]*?name\s*=\s*["'](\w+)["']\s*[,)])?|\b(?:env|vars)(?:\.(\w+)|\[(?:["'](\w+)["']\])?)`)
	// templateCommand matches a command whose output a template takes in.
	templateCommand = regexp.MustCompile("(?s:```.*?```)|`[^`\n]*`|\\b(?:shell|exec)\\s*\\(.*")
	shellRead       = regexp.MustCompile(`(?:\$\{?|\bprintenv\s+)(\w+)`)
	miseTemplate    = regexp.MustCompile(`(?s)\{[{%].*?[}%]\}`)
	commentLine     = regexp.MustCompile(`(?m)^#.*`)
	// expansion matches an assignment of one word or string, which TOML may have in a table of options.
	expansion = regexp.MustCompile(`(\w+)["']?(?:\]\s*value|\s*=\s*\{[^{}]*?\bvalue)?[ \t]*=[ \t]*("(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s{]+)`)
)

// templateVariables returns the variables that the config's templates may paste into a script. A
// script's own "$NAME" is not among them: the shell keeps that text.
func (p *project) templateVariables() map[string]bool {
	names := map[string]bool{}
	for _, f := range p.files {
		if f.Role == events.RoleData && !f.supplied {
			continue
		}
		templates, read := commentLine.ReplaceAllString(string(f.Content), ""), justRead
		if f.runner == "mise" {
			tags := strings.Join(miseTemplate.FindAllString(string(f.Content), -1), "\n")
			// A template's quotes may be escaped, as it lies in a TOML string.
			templates, read = strings.ReplaceAll(tags, `\"`, `"`), miseRead
		}
		for _, match := range read.FindAllStringSubmatch(templates, -1) {
			names[strings.Join(match[1:], "")] = true
		}
		for _, command := range templateCommand.FindAllString(templates, -1) {
			for _, match := range shellRead.FindAllStringSubmatch(command, -1) {
				names[match[1]] = true
			}
		}
	}
	p.addExpanded(names)
	return names
}

// addExpanded adds the variables that the named ones are made from, as B is from A by B = "$A" in
// mise's config, a sourced script or a dotenv file.
func (p *project) addExpanded(names map[string]bool) {
	madeFrom := map[string][]string{}
	for _, f := range p.files {
		if f.runner != "mise" && !f.dotenv {
			continue
		}
		for _, match := range expansion.FindAllSubmatch(f.Content, -1) {
			for _, read := range shellRead.FindAllSubmatch(match[2], -1) {
				madeFrom[string(match[1])] = append(madeFrom[string(match[1])], string(read[1]))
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
