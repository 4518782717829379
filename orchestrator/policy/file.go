package policy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/textfile"
	"github.com/runclerk/runclerk/events/wire"
)

// A File is runclerk.toml. The zero File is a project without one.
// Its JSON form is stored in the log: see [File.Stored].
type File struct {
	Project  string               `toml:"project" json:"project,omitzero"`
	Allow    []string             `toml:"allow" json:"allow,omitzero"`
	Deny     []string             `toml:"deny" json:"deny,omitzero"`
	Include  []string             `toml:"include" json:"include,omitzero"`
	Defaults Table                `toml:"defaults" json:"defaults,omitzero"`
	Exec     *Table               `toml:"exec" json:"exec,omitzero"` // nil if shell commands are closed
	Install  Table                `toml:"install" json:"install,omitzero"`
	Tasks    map[string]TaskTable `toml:"tasks" json:"tasks,omitzero"`
}

// A Table is [defaults], [exec], [install], or the terms in one [tasks.NAME]. A nil field is a key that is not set.
type Table struct {
	Network     *[]destination `toml:"network" json:"network,omitzero"`
	Read        *[]path        `toml:"read" json:"read,omitzero"`
	Write       *[]path        `toml:"write" json:"write,omitzero"`
	Sockets     *[]path        `toml:"sockets" json:"sockets,omitzero"`
	Env         *[]variable    `toml:"env" json:"env,omitzero"`
	Secrets     *[]variable    `toml:"secrets" json:"secrets,omitzero"`
	Listen      *[]uint16      `toml:"listen" json:"listen,omitzero"`
	Git         *gitAccess     `toml:"git" json:"git,omitzero"`
	Sandbox     *sandboxSwitch `toml:"sandbox" json:"sandbox,omitzero"`
	Timeout     *Duration      `toml:"timeout" json:"timeout,omitzero"`
	Memory      *Size          `toml:"memory" json:"memory,omitzero"`
	Temp        *Size          `toml:"temp" json:"temp,omitzero"`
	Output      *Size          `toml:"output" json:"output,omitzero"`
	Processes   *uint32        `toml:"processes" json:"processes,omitzero"`
	Approval    *bool          `toml:"approval" json:"approval,omitzero"`
	Concurrency *string        `toml:"concurrency" json:"concurrency,omitzero"`
	Pool        *string        `toml:"pool" json:"pool,omitzero"`
}

// A TaskTable is one [tasks.NAME].
type TaskTable struct {
	Table
	Command
}

// ParseFile reads runclerk.toml.
func ParseFile(content []byte) (*File, error) {
	var f File
	if err := DecodeTOML(wire.PolicyFile, content, &f); err != nil {
		return nil, err
	}
	for name, table := range f.tables() {
		if table.Listen != nil && slices.Contains(*table.Listen, 0) {
			return nil, wire.Errorf(wire.InvalidConfig, "%s: listen under %s has port 0: name the port that the task listens on", wire.PolicyFile, name)
		}
		if table.Processes != nil && *table.Processes == 0 {
			return nil, wire.Errorf(wire.InvalidConfig, "%s: processes under %s is 0: allow at least one", wire.PolicyFile, name)
		}
	}
	if err := f.checkCommands(); err != nil {
		return nil, err
	}
	return &f, nil
}

func (f *File) tables() map[string]Table {
	all := map[string]Table{"[defaults]": f.Defaults, "[install]": f.Install}
	if f.Exec != nil {
		all["[exec]"] = *f.Exec
	}
	for name, table := range f.Tasks {
		all["[tasks."+name+"]"] = table.Table
	}
	return all
}

// NetworkSet reports whether the file says anything about tasks' network access.
func (f *File) NetworkSet() bool {
	for name, table := range f.tables() {
		if table.Network != nil && name != "[install]" {
			return true
		}
	}
	return false
}

// Secrets returns the name of every secret that the file mentions.
func (f *File) Secrets() []string {
	var names []string
	for _, table := range f.tables() {
		names = append(names, texts(table.Secrets)...)
	}
	return sortedSet(names)
}

// DecodeTOML fills the struct that into points to. An error names the file and the line, and for
// an unknown key also the nearest known one.
func DecodeTOML[T any](name string, content []byte, into *T) error {
	text, err := textfile.Decode(content)
	if err == nil {
		err = toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(into)
	}
	if err == nil {
		return nil
	}
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		first := unknown.Errors[0]
		line, _ := first.Position()
		key, nearest := unknownKey(reflect.TypeFor[T](), first.Key())
		return wire.Errorf(wire.InvalidConfig, "%s, line %d: unknown key %q; %s", name, line, key, nearest)
	}
	if located, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := located.Position()
		name = fmt.Sprintf("%s, line %d", name, line)
		if hint := lookalike(text, line, column); hint != "" {
			return wire.Errorf(wire.InvalidConfig, "%s: %s", name, hint)
		}
	}
	return wire.Errorf(wire.InvalidConfig, "%s: %s", name, rewordError(strings.TrimPrefix(err.Error(), "toml: ")))
}

// lookalike names the character at a position if it only looks like TOML, as text pasted from a
// web page or a chat often does. The decoder would name its first byte, or nothing.
func lookalike(text []byte, line, column int) string {
	rest := bytes.SplitAfterN(text, []byte("\n"), line)
	last := rest[len(rest)-1]
	switch r, _ := utf8.DecodeRune(last[min(column-1, len(last)):]); {
	case r != ' ' && unicode.In(r, unicode.Zs, unicode.Cf):
		return fmt.Sprintf("it has a no-break space or another invisible character (%U): type the line again with plain spaces", r)
	case unicode.In(r, unicode.Pi, unicode.Pf):
		return fmt.Sprintf(`it has the curly quote %c: use a straight one (")`, r)
	}
	return ""
}

var wrongType = lazy.Regexp(`^cannot (?:decode|store) (?:TOML |an? )?([a-z ]+?) in(?:to)? .*?(\[\]|bool|string|uint|$)`)

// rewordError rewrites the decoder's messages about Go types, and about a duplicate table or key, for the file's
// author.
func rewordError(message string) string {
	if strings.Contains(message, "already") {
		return message + ": merge the two, since each table and each of its keys may appear only once"
	}
	if m := wrongType().FindStringSubmatch(message); m != nil {
		want := map[string]string{"[]": "a list in [brackets]", "bool": "true or false", "string": `text in "quotes"`, "uint": "a whole number"}[m[2]]
		return fmt.Sprintf("this key takes no %s: give it %s", m[1], cmp.Or(want, "a value as docs/config.md shows"))
	}
	return message
}

// unknownKey finds the element of a dotted key that a struct type lacks, and suggests another.
func unknownKey(t reflect.Type, dotted []string) (key, hint string) {
	for _, key = range dotted {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if t.Kind() == reflect.Map {
			t = t.Elem()
			continue
		}
		if t.Kind() != reflect.Struct {
			break
		}
		known := keysOf(t)
		i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, key) })
		if i >= 0 {
			t = fieldsOf(t)[i].Type
			continue
		}
		inTable := t == reflect.TypeFor[Table]() || t == reflect.TypeFor[TaskTable]()
		if (inTable || t == reflect.TypeFor[File]()) && slices.Contains(keysOf(reflect.TypeFor[Command]()), key) {
			return key, "it belongs to one command task, so put it under [tasks.NAME]"
		}
		if t == reflect.TypeFor[File]() && slices.Contains(keysOf(reflect.TypeFor[Table]()), key) {
			return key, "put it under [defaults] or [tasks.NAME]"
		}
		if inTable && slices.Contains(keysOf(reflect.TypeFor[File]()), key) {
			return key, "put it at the top of the file, above the first [table]"
		}
		return key, fmt.Sprintf("the nearest is %q", nearest(key, known))
	}
	return key, "remove it"
}

// fieldsOf returns a struct's fields, with those of the structs that it embeds.
func fieldsOf(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Anonymous })
}

func keysOf(t reflect.Type) (keys []string) {
	for _, field := range fieldsOf(t) {
		keys = append(keys, field.Tag.Get("toml"))
	}
	return keys
}

// nearest returns the known word that is most like word. There must be one.
func nearest(word string, known []string) string {
	word = word[:min(len(word), 100)]
	return slices.MinFunc(known, func(a, b string) int {
		return levenshtein.ComputeDistance(word, a) - levenshtein.ComputeDistance(word, b)
	})
}

func sortedSet(list []string) []string {
	slices.Sort(list)
	return slices.Compact(list)
}
