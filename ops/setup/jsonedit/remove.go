package jsonedit

import (
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// Remove takes out of a text what differs between before and after, which are the text as [Add] found
// it and left it. A value that has been changed since is the person's own, and stays.
func Remove(text, before, after string) (string, error) {
	var docs [3]hujson.Value
	for i, version := range []string{text, before, after} {
		doc, err := parse(version)
		if err != nil {
			return "", err
		}
		docs[i] = doc
	}
	undo(&docs[0], docs[1], docs[2])
	if strings.TrimSpace(before) == "" && strings.TrimSpace(docs[0].String()) == "{}" {
		return before, nil
	}
	return docs[0].String(), nil
}

func undo(now *hujson.Value, before, after hujson.Value) {
	kind := now.Value.Kind()
	sameKind := kind == before.Value.Kind() && kind == after.Value.Kind()
	switch {
	case sameKind && kind == '{':
		undoMembers(now, before, after)
	case sameKind && kind == '[':
		undoElements(now, before.Value.(*hujson.Array).Elements, after.Value.(*hujson.Array).Elements)
	case !equal(before, after) && equal(*now, after):
		now.Value = before.Value
	}
}

func undoMembers(now *hujson.Value, before, after hujson.Value) {
	object := now.Value.(*hujson.Object)
	for _, m := range after.Value.(*hujson.Object).Members {
		key := keyOf(m)
		i := memberIndex(object, key)
		if i < 0 {
			continue
		}
		value, left := &object.Members[i].Value, *member(&after, key)
		if found := member(&before, key); found != nil {
			undo(value, *found, left)
		} else if undoAdded(value, left) {
			container{value: now}.remove(i)
		}
	}
}

// undoAdded takes out what a new value was given, and reports whether that is all of it.
func undoAdded(now *hujson.Value, added hujson.Value) bool {
	switch kind := now.Value.Kind(); {
	case kind != added.Value.Kind():
		return false
	case kind == '{':
		undoMembers(now, hujson.Value{Value: &hujson.Object{}}, added)
	case kind == '[':
		undoElements(now, nil, added.Value.(*hujson.Array).Elements)
	default:
		return equal(*now, added)
	}
	return container{value: now}.isBare()
}

func undoElements(now *hujson.Value, before, after []hujson.Value) {
	for _, element := range after {
		same := func(other hujson.Value) bool { return equal(element, other) }
		if i := slices.IndexFunc(now.Value.(*hujson.Array).Elements, same); i >= 0 && !slices.ContainsFunc(before, same) {
			container{value: now}.remove(i)
		}
	}
}
