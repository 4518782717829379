// Package jsonedit adds values to a settings file in JSON, with or without comments, and takes them
// back. It keeps the file's comments, order and layout. It knows no setting, and does no I/O.
package jsonedit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// An Addition is one value, and the keys that lead to its place. Missing objects on the way are made.
type Addition struct {
	keys  []string
	value any // encodes as JSON
	mode  mode
	mark  string
}

type mode int

const (
	setIfAbsent mode = iota
	setAlways
	appendToList
)

// Default gives a key a value, unless it has one.
func Default(value any, keys ...string) Addition {
	return Addition{keys: keys, value: value, mode: setIfAbsent}
}

// Set gives a key a value, in place of any other.
func Set(value any, keys ...string) Addition {
	return Addition{keys: keys, value: value, mode: setAlways}
}

// Append adds a value to a list that lacks it.
func Append(value any, keys ...string) Addition {
	return Addition{keys: keys, value: value, mode: appendToList}
}

// Replacing makes an appended value take the place of an earlier one whose JSON holds the mark.
func (a Addition) Replacing(mark string) Addition {
	a.mark = mark
	return a
}

// Add returns the text with the additions. A blank text is an empty object.
func Add(text string, additions ...Addition) (string, error) {
	doc, err := parse(text)
	if err != nil {
		return "", err
	}
	top := container{value: &doc, step: "  "}
	if indent, found := top.ownIndent(); found && indent != "" {
		top.step = indent
	}
	for _, addition := range additions {
		if err := addition.apply(top); err != nil {
			return "", err
		}
	}
	return doc.String(), nil
}

func (a Addition) apply(at container) error {
	for i, key := range a.keys {
		last := i == len(a.keys)-1
		found := member(at.value, key)
		if last && a.mode != appendToList {
			if found == nil {
				at.add(key, a.value)
			} else if a.mode == setAlways && !equal(*found, encode(a.value, "", "")) {
				found.Value = at.format(a.value).Value
			}
			return nil
		}
		empty, kind, name := json.RawMessage("{}"), hujson.Kind('{'), "an object"
		if last {
			empty, kind, name = json.RawMessage("[]"), '[', "a list"
		}
		if found == nil {
			found = at.add(key, empty)
		}
		if found.Value.Kind() != kind {
			return fmt.Errorf("its %s is not %s: correct that", strings.Join(a.keys[:i+1], "."), name)
		}
		at = container{value: found, indent: at.innerIndent(), step: at.step}
	}
	a.appendTo(at)
	return nil
}

func (a Addition) appendTo(list container) {
	elements, wanted := list.value.Value.(*hujson.Array).Elements, encode(a.value, "", "")
	if slices.ContainsFunc(elements, func(e hujson.Value) bool { return equal(e, wanted) }) {
		return
	}
	for i, element := range elements {
		if a.mark != "" && strings.Contains(element.String(), a.mark) {
			elements[i].Value = list.format(a.value).Value
			return
		}
	}
	list.add("", a.value)
}

// Decode reads a text as [json.Unmarshal] would without its comments.
func Decode(text string, into any) error {
	doc, err := parse(text)
	if err != nil {
		return err
	}
	doc.Standardize()
	return json.Unmarshal(doc.Pack(), into)
}

func parse(text string) (hujson.Value, error) {
	if strings.TrimSpace(text) == "" {
		text = "{}\n"
	}
	doc, err := hujson.Parse([]byte(text))
	switch {
	case err != nil:
		return doc, fmt.Errorf("it is not JSON (%s): correct that", strings.TrimPrefix(err.Error(), "hujson: "))
	case doc.Value.Kind() != '{':
		return doc, errors.New("it is not a JSON object: correct that")
	}
	return doc, nil
}

func encode(value any, indent, step string) hujson.Value {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(indent, step)
	_ = encoder.Encode(value) // Settings are plain data, so they encode and parse.
	parsed, _ := hujson.Parse(bytes.TrimSpace(text.Bytes()))
	return parsed
}

// equal ignores layout, comments and the order of keys.
func equal(a, b hujson.Value) bool { return reflect.DeepEqual(meaning(a), meaning(b)) }

func meaning(value hujson.Value) (decoded any) {
	value = value.Clone()
	value.Standardize()
	_ = json.Unmarshal(value.Pack(), &decoded) // It has been parsed once.
	return decoded
}

// memberIndex returns the place of a key in an object, or -1. Of two equal keys the later counts.
func memberIndex(object *hujson.Object, key string) int {
	for i, m := range slices.Backward(object.Members) {
		if keyOf(m) == key {
			return i
		}
	}
	return -1
}

func keyOf(m hujson.ObjectMember) string { return m.Name.Value.(hujson.Literal).String() }

// member returns the value of a key in an object, or nil.
func member(value *hujson.Value, key string) *hujson.Value {
	object := value.Value.(*hujson.Object)
	if i := memberIndex(object, key); i >= 0 {
		return &object.Members[i].Value
	}
	return nil
}
