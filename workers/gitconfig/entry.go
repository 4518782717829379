package gitconfig

import (
	"fmt"
	"strings"
)

// An entry is one setting.
type entry struct {
	origin string // the file that has it
	key    string // SECTION.NAME or SECTION.SUBSECTION.NAME; only the subsection can have capitals
	value  string
	local  bool // it is the repository's, or in a file that the repository includes
}

// parseListing reads what `git config --list --show-origin -z` prints.
func parseListing(out string) []entry {
	var entries []entry
	fields := strings.Split(out, "\x00")
	for i := 0; i+1 < len(fields); i += 2 {
		key, value, hasValue := strings.Cut(fields[i+1], "\n")
		if !hasValue {
			value = "true"
		}
		entries = append(entries, entry{origin: strings.TrimPrefix(fields[i], "file:"), key: key, value: value})
	}
	return entries
}

func (e entry) parts() (section, subsection, name string) {
	section, name, _ = strings.Cut(e.key, ".")
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		subsection, name = name[:dot], name[dot+1:]
	}
	return section, subsection, name
}

func (e entry) isInclude() bool {
	section, _, name := e.parts()
	return (section == "include" || section == "includeif") && name == "path"
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// format returns the text of a config file with these settings.
func format(entries []entry) []byte {
	text := []byte{}
	for _, e := range entries {
		section, subsection, name := e.parts()
		if subsection != "" {
			section += ` "` + escaper.Replace(subsection) + `"`
		}
		text = fmt.Appendf(text, "[%s]\n\t%s = \"%s\"\n", section, name, escaper.Replace(e.value))
	}
	return text
}
