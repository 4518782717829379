package jsonedit

import (
	"bytes"
	"slices"

	"github.com/tailscale/hujson"
)

// A container is an object or a list, with what is needed to lay out a new item like the others.
type container struct {
	value  *hujson.Value
	indent string // of the line that it starts on
	step   string // one level of the file's indentation
}

// An item is a member of an object or an element of a list, as the blanks and comments around it.
// hujson writes a comma after the last item if its after is not nil.
type item struct{ before, after *hujson.Extra }

// items also returns the blanks and comments before the closing bracket.
func (c container) items() (items []item, closing *hujson.Extra) {
	if object, ok := c.value.Value.(*hujson.Object); ok {
		for i := range object.Members {
			items = append(items, item{&object.Members[i].Name.BeforeExtra, &object.Members[i].Value.AfterExtra})
		}
		return items, &object.AfterExtra
	}
	list := c.value.Value.(*hujson.Array)
	for i := range list.Elements {
		items = append(items, item{&list.Elements[i].BeforeExtra, &list.Elements[i].AfterExtra})
	}
	return items, &list.AfterExtra
}

// ownIndent returns the indentation of the items, if any starts a line.
func (c container) ownIndent() (indent string, found bool) {
	items, _ := c.items()
	for _, it := range items {
		_, blanks := splitBlanks(*it.before)
		if i := bytes.LastIndexByte(blanks, '\n'); i >= 0 {
			return string(blanks[i+1:]), true
		}
	}
	return "", false
}

func (c container) innerIndent() string {
	if indent, found := c.ownIndent(); found {
		return indent
	}
	return c.indent + c.step
}

// onOneLine reports whether there are items, and nothing puts the next one on a line of its own.
func (c container) onOneLine() bool {
	items, closing := c.items()
	_, found := c.ownIndent()
	return len(items) > 0 && !found && !bytes.Contains(*closing, []byte("\n"))
}

func (c container) format(value any) hujson.Value {
	if c.onOneLine() {
		return encode(value, "", "")
	}
	return encode(value, c.innerIndent(), c.step)
}

// add puts an item last, and returns its value. A list ignores the key.
func (c container) add(key string, value any) *hujson.Value {
	items, closing := c.items()
	added, lead := c.format(value), "\n"+c.innerIndent()
	if c.onOneLine() {
		lead = " "
	}
	comments, blanks := splitBlanks(*closing) // The comments belong to the item above.
	before := slices.Concat(comments, hujson.Extra(lead))
	*closing = blanks
	if len(items) == 0 {
		*closing = hujson.Extra("\n" + c.indent)
	} else if *items[len(items)-1].after != nil {
		added.AfterExtra = hujson.Extra{}
	}
	if object, ok := c.value.Value.(*hujson.Object); ok {
		added.BeforeExtra = hujson.Extra(" ")
		object.Members = append(object.Members, hujson.ObjectMember{Name: hujson.Value{BeforeExtra: before, Value: hujson.String(key)}, Value: added})
		return &object.Members[len(object.Members)-1].Value
	}
	list := c.value.Value.(*hujson.Array)
	added.BeforeExtra = before
	list.Elements = append(list.Elements, added)
	return &list.Elements[len(list.Elements)-1]
}

// remove takes out an item, and leaves the comments above it.
func (c container) remove(index int) {
	items, closing := c.items()
	next, last := closing, index == len(items)-1
	if !last {
		next = items[index+1].before
	}
	comments, _ := splitBlanks(*items[index].before)
	if len(comments) > 0 && !bytes.HasPrefix(bytes.TrimLeft(*next, " \t\r"), []byte("\n")) {
		comments = slices.Concat(comments, hujson.Extra("\n")) // It may be a comment that ends with its line.
	}
	*next = slices.Concat(comments, *next)
	if last && index > 0 && *items[index].after == nil {
		*closing, *items[index-1].after = slices.Concat(*items[index-1].after, *closing), nil
	}
	if len(items) == 1 && len(bytes.TrimSpace(*closing)) == 0 {
		*closing = nil
	}
	if object, ok := c.value.Value.(*hujson.Object); ok {
		object.Members = slices.Delete(object.Members, index, index+1)
		return
	}
	list := c.value.Value.(*hujson.Array)
	list.Elements = slices.Delete(list.Elements, index, index+1)
}

// isBare reports whether it has neither items nor comments.
func (c container) isBare() bool {
	items, closing := c.items()
	return len(items) == 0 && len(bytes.TrimSpace(*closing)) == 0
}

// splitBlanks cuts off the blanks at the end.
func splitBlanks(extra hujson.Extra) (comments, blanks hujson.Extra) {
	comments = bytes.TrimRight(extra, " \t\r\n")
	return comments, extra[len(comments):]
}
