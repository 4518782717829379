package sandbox

import (
	"cmp"
	"slices"
	"strings"
)

// An item is one thing to put in a room.
type item struct {
	kind  itemKind
	path  string
	mount Mount // of a host item
	pin   *Pin
}

// An itemKind also orders the items at one path: a later kind is mounted on top.
type itemKind int

const (
	systemItem  itemKind = iota
	builtinItem          // /dev, /dev/shm, /proc or /tmp
	privateItem          // hides a system file from root, unless a mount asks for it
	mountItem
	socketItem
	pinItem
	hiddenItem
)

// plan lists a view's items in the order to mount them, parents first.
func plan(v *View, private []string) []item {
	var items []item
	for _, path := range SystemFolders() {
		items = append(items, item{kind: systemItem, path: path, mount: Mount{Path: path}})
	}
	for _, path := range []string{"/dev", "/dev/shm", "/proc", "/tmp"} {
		items = append(items, item{kind: builtinItem, path: path})
	}
	for _, path := range private {
		items = append(items, item{kind: privateItem, path: path})
	}
	for _, m := range v.Mounts {
		items = append(items, item{kind: mountItem, path: m.Path, mount: m})
	}
	for _, path := range v.Sockets {
		items = append(items, item{kind: socketItem, path: path, mount: Mount{Path: path}})
	}
	for i, pin := range v.Pins {
		items = append(items, item{kind: pinItem, path: pin.Path, pin: &v.Pins[i]})
	}
	for _, path := range v.Hide {
		items = append(items, item{kind: hiddenItem, path: path})
	}
	slices.SortStableFunc(items, func(a, b item) int {
		return cmp.Or(strings.Compare(a.path, b.path), cmp.Compare(a.kind, b.kind))
	})
	return items
}
