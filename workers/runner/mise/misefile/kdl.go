package misefile

import (
	"errors"
	"strconv"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
)

// A node is one statement of the KDL that `mise tasks ls --usage` prints. That is the only listing
// of all tasks' parameters, and mise prints it in one normal form: no comments, types or continuations.
type node struct {
	name     string
	args     []string
	props    map[string]string
	children []node
}

var (
	errKDL        = errors.New("not the usage specification that runclerk knows")
	kdlOpening    = lazy.Regexp(`^(#*)("""\n|")`)
	unicodeEscape = lazy.Regexp(`^u\{([0-9a-fA-F]{1,6})\}`)
)

func parseKDL(text string) ([]node, error) {
	nodes, rest, err := parseNodes(text, 0)
	if err == nil && rest != "" {
		err = errKDL
	}
	return nodes, err
}

// parseNodes reads up to a closing brace or the end.
func parseNodes(text string, depth int) (nodes []node, rest string, err error) {
	const maxDepth = 32
	for rest = strings.TrimSpace(text); rest != "" && rest[0] != '}'; rest = strings.TrimSpace(rest) {
		n := node{props: map[string]string{}}
		n.name, rest, err = parseValue(rest)
		for err == nil {
			rest = strings.TrimLeft(rest, " ")
			if rest == "" || rest[0] == '\n' {
				break
			}
			if rest[0] == '{' && depth < maxDepth {
				var closed bool
				n.children, rest, err = parseNodes(rest[1:], depth+1)
				rest, closed = strings.CutPrefix(rest, "}")
				if !closed {
					err = errKDL
				}
				break
			}
			var value string
			value, rest, err = parseValue(rest)
			if strings.HasPrefix(rest, "=") {
				n.props[value], rest, err = parseValue(rest[1:])
			} else {
				n.args = append(n.args, value)
			}
		}
		if err != nil {
			return nil, "", err
		}
		nodes = append(nodes, n)
	}
	return nodes, rest, nil
}

func parseValue(text string) (value, rest string, err error) {
	if text == "" || text[0] != '"' && text[0] != '#' {
		return parseBare(text)
	}
	opening := kdlOpening().FindStringSubmatch(text)
	if opening == nil {
		return parseBare(text)
	}
	text = text[len(opening[0]):]
	closing := strings.TrimSpace(opening[2]) + opening[1]
	var out strings.Builder
	for text != "" {
		if rest, closed := strings.CutPrefix(text, closing); closed {
			if opening[2] != `"` {
				return strings.TrimSuffix(out.String(), "\n"), rest, nil
			}
			return out.String(), rest, nil
		}
		if text[0] == '\\' && opening[1] == "" && len(text) > 1 {
			text = unescape(text[1:], &out)
		} else {
			out.WriteByte(text[0])
			text = text[1:]
		}
	}
	return "", "", errKDL
}

func parseBare(text string) (value, rest string, err error) {
	end := strings.IndexAny(text, " \n={}\"")
	if end < 0 {
		end = len(text)
	}
	if end == 0 {
		return "", "", errKDL
	}
	return text[:end], text[end:], nil
}

func unescape(text string, out *strings.Builder) (rest string) {
	if code := unicodeEscape().FindStringSubmatch(text); code != nil {
		r, _ := strconv.ParseInt(code[1], 16, 32)
		out.WriteRune(rune(r))
		return text[len(code[0]):]
	}
	if i := strings.IndexByte("nrtbfs", text[0]); i >= 0 {
		out.WriteByte("\n\r\t\b\f "[i])
	} else {
		out.WriteByte(text[0])
	}
	return text[1:]
}
