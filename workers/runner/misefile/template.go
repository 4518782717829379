package misefile

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/runner/quoting"
)

// inertBrace stands for the brace that opens a template. It is a private-use character.
const inertBrace = "\ue7b0"

var (
	templateStart = regexp.MustCompile(`\{[{%#]`)
	templateTag   = regexp.MustCompile(`(?s)\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}`)
	usageValue    = regexp.MustCompile(`^usage(?:\.(\w+)|\[["'](\w+)["']\])(\s*\|\s*quote)?$`)
	usageField    = regexp.MustCompile(`\busage(?:[._](\w+))?`)
	teraCall      = regexp.MustCompile(`\b(arg|option|flag)\(((?:"[^"]*"|'[^']*'|[^)])*)\)`)
	teraKeyword   = regexp.MustCompile(`(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\w+))`)
	teraCondition = regexp.MustCompile(`^(if|elif|else|endif)\b[^(]*$`)
	teraQuoted    = regexp.MustCompile("\"[^\"\\\\]*\"|'[^'\\\\]*'")
)

// HasTemplate reports whether mise may find a template in the content.
func HasTemplate(content []byte) bool { return templateStart.Match(content) }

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
		path = templateTag.ReplaceAllStringFunc(path, func(tag string) string {
			if value, ok := values[tagBody(tag)]; ok {
				return value
			}
			return tag
		})
	}
	return path, !templateStart.MatchString(path)
}

func tagBody(tag string) string { return strings.Trim(tag[2:len(tag)-2], "- \t\r\n") }

// teraParameters returns the parameters that scripts declare with arg(), option() and flag().
func teraParameters(scripts []string) []wire.Parameter {
	var parameters []wire.Parameter
	for _, tag := range templateTag.FindAllString(strings.Join(scripts, "\n"), -1) {
		for _, call := range teraCall.FindAllStringSubmatch(tag, -1) {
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
	for _, match := range teraKeyword.FindAllStringSubmatch(arguments, -1) {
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

// render turns a run script into the text that the shell will get. Named maps the name by which a
// script knows a parameter to the parameters that it may mean; "" means all.
func render(script string, named func(string) []string, uses quoting.Uses) *quoting.Script {
	out := &quoting.Script{}
	if strings.Contains(script, "{%") { // which text is kept, and so which quotes, depends on the values
		out.Adrift()
	}
	end := 0
	for _, span := range templateTag.FindAllStringIndex(script, -1) {
		tag := script[span[0]:span[1]]
		out.Text(script[end:span[0]])
		end = span[1]
		if tag[2] == '-' || tag[len(tag)-3] == '-' { // it eats the white space beside it
			out.Adrift()
		}
		body := tagBody(tag)
		if value := usageValue.FindStringSubmatch(body); value != nil && tag[1] == '{' {
			form := quoting.Raw
			if value[3] != "" {
				form = quoting.Quoted
			}
			out.Paste(form, named(value[1]+value[2])...)
			continue
		}
		mentioned := mentions(body, named)
		switch {
		case tag[1] == '#' || tag[1] == '%' && teraCondition.MatchString(body):
		case tag[1] == '%' || len(mentioned) > 0 && !usageField.MatchString(body) && !teraCall.MatchString(body):
			out.Unknown()
			uses.Add(quoting.Use{Strict: true}, mentioned...)
		case len(mentioned) > 0:
			out.Paste(quoting.Computed, mentioned...)
		default:
			out.Unknown()
		}
	}
	out.Text(script[end:])
	return out
}

// mentions returns the parameters that a template expression can reach.
func mentions(body string, named func(string) []string) []string {
	// An open quote means that the tag goes on past what we took for its end. A command or the
	// environment can yield any parameter.
	if strings.ContainsAny(teraQuoted.ReplaceAllString(body, ""), "\"'`") || strings.Contains(body, "exec(") || strings.Contains(body, "env[") {
		return named("")
	}
	var parameters []string
	for _, field := range usageField.FindAllStringSubmatch(body, -1) {
		parameters = append(parameters, named(field[1])...)
	}
	for _, call := range teraCall.FindAllStringSubmatch(body, -1) {
		parameters = append(parameters, named(teraParameter(call[1], call[2]).Name)...)
	}
	return parameters
}
