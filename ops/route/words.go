package route

import "strings"

func isPlain(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune("_-+./:,@%=", r)
}

// cutWord reads the shell word at the start of a text, as far as it expands nothing. Unlike a full
// parser it keeps every byte, such as a carriage return.
func cutWord(text string) (word, rest string, found bool) {
	var read strings.Builder
	for rest = text; rest != ""; {
		part, after, ok := cutPart(rest)
		if !ok {
			break
		}
		read.WriteString(part)
		rest = after
	}
	return read.String(), rest, len(rest) < len(text)
}

// cutPart reads one quoted string, escaped character or plain character.
func cutPart(text string) (part, rest string, found bool) {
	switch first := text[0]; {
	case first == '\'':
		return strings.Cut(text[1:], "'")
	case first == '"':
		part, rest, found = strings.Cut(text[1:], `"`)
		return part, rest, found && !strings.ContainsAny(part, "$`\\")
	case first == '\\' && len(text) > 1 && text[1] != '\n':
		return text[1:2], text[2:], true
	default:
		return text[:1], text[1:], isPlain(rune(first)) || first >= 0x80
	}
}

// wholeWord returns the meaning of a text that is exactly one word.
func wholeWord(text string) (word string, ok bool) {
	word, rest, found := cutWord(text)
	return word, found && rest == ""
}
