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
	"github.com/runclerk/runclerk/workers/runner/justfile"
)

// markSteeringDotenv makes a definition of each dotenv file that can change what a runner executes:
// by a variable that a runner or a shell obeys, or by shell syntax in a value that a template may
// paste into a script. Any other dotenv file stays data.
func (p *project) markSteeringDotenv() (marked []wire.Steering) {
	var dotenvs []*file
	for _, path := range slices.Sorted(maps.Keys(p.files)) {
		if f := p.files[path]; f.dotenv {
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
			names = append(names, expandedIn(v.text)...)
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
	// match if it is computed, or if the template takes all of env.
	justRead = regexp.MustCompile(`\b(?:env|env_var|env_var_or_default)\s*\(\s*(?:x?["']+(\w+)["']+\s*[,)])?`)
	miseRead = regexp.MustCompile(`\bget_env\s*\((?:[^()]*?name\s*=\s*["'](\w+)["']\s*[,)])?|\b(?:env|vars)(?:\.(\w+)|\[(?:["'](\w+)["']\])?)|[\s={]env\s*(?:\||-?[%}]\})`)
	// templateCommand matches a command whose output a template takes in.
	templateCommand = regexp.MustCompile("(?s:```.*?```)|`[^`\n]*`|\\b(?:shell|exec)\\s*\\(.*")
	miseArgument    = regexp.MustCompile(`\b(?:usage\b|(?:arg|option|flag)\s*\()`)
	expansion       = regexp.MustCompile(`\$\{?(\w+)`)
	word            = regexp.MustCompile(`\w+`)
	miseTemplate    = regexp.MustCompile(`(?s)\{[{%].*?[}%]\}`)
	commentLine     = regexp.MustCompile(`(?m)^#.*`)
)

// templateVariables returns the variables that the config's templates may paste into a script.
//
// It does not follow one variable into another. Once a template takes anything from the environment,
// every word counts that the config has where a variable can be read. A script's own "$NAME" is
// not among them: the shell keeps that text.
func (p *project) templateVariables() map[string]bool {
	var reads, others []string // the templates that take from the environment, and what may lead into them
	pastesArguments, setsArguments := false, false
	for _, f := range p.files {
		if f.Role == events.RoleData && !f.supplied {
			continue
		}
		templates, read := commentLine.ReplaceAllString(string(f.Content), ""), justRead
		if f.sourced {
			others = append(others, templates)
		}
		if f.runner == "mise" {
			tags := strings.Join(miseTemplate.FindAllString(string(f.Content), -1), "\n")
			// A template's quotes may be escaped, as it lies in a TOML string.
			templates, read = strings.ReplaceAll(tags, `\"`, `"`), miseRead
			others = append(append(others, templates), f.environment.Texts...)
			pastesArguments = pastesArguments || miseArgument.MatchString(templates)
			setsArguments = setsArguments || f.environment.SetsArguments
		} else {
			others = append(others, justfile.Scan(f.Content).Texts...)
		}
		for _, match := range read.FindAllStringSubmatch(templates, -1) {
			name := strings.Join(match[1:], "")
			if name == anyVariable {
				return map[string]bool{anyVariable: true}
			}
			reads = append(reads, name)
		}
		reads = append(reads, templateCommand.FindAllString(templates, -1)...)
	}
	names := map[string]bool{}
	if len(reads) > 0 || pastesArguments && setsArguments {
		for _, name := range word.FindAllString(strings.Join(slices.Concat(reads, others), "\n"), -1) {
			names[name] = true
		}
	}
	return names
}

// addExpanded adds the variables that dotenv files make the named ones from, as with B=${A}.
// Where a value may go on past its line, that is any variable that its file expands.
func addExpanded(names map[string]bool, dotenvs []*file) {
	madeFrom := map[string][]string{} // by a variable's name, or by a file's path
	for _, f := range dotenvs {
		madeFrom[f.path] = expandedIn(string(f.Content))
		for _, v := range variablesIn(f.path, f.Content) {
			madeFrom[v.name] = append(madeFrom[v.name], expandedIn(v.text)...)
			if v.text == "" && !v.plain {
				madeFrom[v.name] = append(madeFrom[v.name], f.path)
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

func expandedIn(text string) (names []string) {
	for _, match := range expansion.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}
