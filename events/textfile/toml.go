package textfile

import (
	"encoding/json"
	"strings"
)

// TOMLString returns text as a string of TOML, on one line.
func TOMLString(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted) // A JSON string is a TOML one too, but for DEL.
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // Strings always encode.
	return strings.ReplaceAll(strings.TrimSpace(quoted.String()), "\x7f", `\u007f`)
}

// TOMLKey returns a name as a key of TOML, with quotes only if it needs them.
func TOMLKey(name string) string {
	const bare = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
	if name != "" && strings.Trim(name, bare) == "" {
		return name
	}
	return TOMLString(name)
}
