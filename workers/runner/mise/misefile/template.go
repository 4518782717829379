package misefile

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
)

// inertBrace stands for the brace that opens a template. It is a private-use character.
const inertBrace = "\ue7b0"

var (
	templateStart = lazy.Regexp(`\{[{%#]`)
	templateTag   = lazy.Regexp(`(?s)\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}`)
	teraCall      = lazy.Regexp(`\b(arg|option|flag)\(((?:"[^"]*"|'[^']*'|[^)])*)\)`)
	teraKeyword   = lazy.Regexp(`(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\w+))`)
)

// HasTemplate reports whether mise may find a template in the content.
func HasTemplate(content []byte) bool { return templateStart().Match(content) }

// Defuse returns config whose templates mise takes for plain text. In safe mode one template that
// needs a variable or a command fails a whole listing.
func Defuse(content []byte) []byte {
	var out []byte
	for i, c := range content {
		if c == '{' && i+1 < len(content) && strings.IndexByte("{%#", content[i+1]) >= 0 {
			out = append(out, inertBrace...)
		} else {
			out = append(out, c)
		}
	}
	return out
}

// Restore undoes [Defuse] in what mise printed.
func Restore(output []byte) []byte { return bytes.ReplaceAll(output, []byte(inertBrace), []byte("{")) }

// Expand fills in a path's templates, if each is the name of one of the values.
func Expand(path string, values map[string]string) (string, bool) {
	const maxDepth, maxBytes = 4, 4096
	for i := 0; i < maxDepth && len(path) < maxBytes; i++ {
		path = templateTag().ReplaceAllStringFunc(path, func(tag string) string {
			if value, ok := values[tagBody(tag)]; ok {
				return value
			}
			return tag
		})
	}
	return path, !templateStart().MatchString(path)
}

func tagBody(tag string) string { return strings.Trim(tag[2:len(tag)-2], "- \t\r\n") }

// teraParameters returns the parameters that scripts declare with arg(), option() and flag().
func teraParameters(scripts []string) []wire.Parameter {
	var parameters []wire.Parameter
	for _, tag := range templateTag().FindAllString(strings.Join(scripts, "\n"), -1) {
		for _, call := range teraCall().FindAllStringSubmatch(tag, -1) {
			p := teraParameter(call[1], call[2])
			if p.Name == "" {
				p.Name = strconv.Itoa(len(parameters))
			}
			if !slices.ContainsFunc(parameters, func(other wire.Parameter) bool { return other.Name == p.Name }) {
				parameters = append(parameters, p)
			}
		}
	}
	return parameters
}

func teraParameter(function, arguments string) wire.Parameter {
	p := wire.Parameter{Required: function == "arg", Switch: function == "flag"}
	for _, match := range teraKeyword().FindAllStringSubmatch(arguments, -1) {
		switch value := match[2] + match[3] + match[4]; match[1] {
		case "name":
			p.Name = value
		case "help":
			p.Help = value
		case "long":
			p.Long, _, _ = strings.Cut(value, " ")
		case "default":
			p.Default = &value
		case "var":
			p.Variadic = value == "true"
		case "required":
			p.Required = value == "true"
		}
	}
	p.Required = p.Required && p.Default == nil
	if function != "arg" && p.Long == "" {
		p.Long = p.Name
	}
	return p
}
