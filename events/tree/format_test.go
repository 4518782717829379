package tree_test

import (
	"bytes"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
)

func TestNoNameLeavesItsFolderOrEntersGit(t *testing.T) {
	for _, name := range []string{"", ".", "..", "a/b", "/", ".git", ".GIT", ".git. ", ".g\u200cit", "GIT~1", strings.Repeat("n", 256)} {
		if _, err := tree.ParseFolder([]byte("f0  " + name + "\x00")); !wire.Is(err, wire.InvalidRequest) {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func FuzzParseFolder(f *testing.F) {
	digest := tree.SumBlob(nil).String()
	f.Add([]byte("f0  a\x00x3 " + digest + " b c\x00l1 " + digest + " d\x00d0 " + digest + " e\x00"))
	f.Add([]byte("f0  ..\x00"))
	f.Fuzz(func(t *testing.T, blob []byte) {
		entries, err := tree.ParseFolder(blob)
		if err != nil {
			return
		}
		for _, e := range entries {
			if !filepath.IsLocal(e.Name) || filepath.Base(e.Name) != e.Name || e.Name == "." || strings.EqualFold(e.Name, ".git") {
				t.Errorf("it accepts the name %q", e.Name)
			}
		}
		if again, err := tree.ParseFolder(tree.FormatFolder(slices.Clone(entries))); err != nil || !reflect.DeepEqual(again, entries) {
			t.Errorf("%+v comes back as %+v: %v", entries, again, err)
		}
	})
}

func FuzzUnpack(f *testing.F) {
	f.Add(tree.Pack([][]byte{nil, []byte("one"), bytes.Repeat([]byte("two"), 100)}))
	f.Add([]byte("\xff\xff\xff\xff\x0f"))
	f.Fuzz(func(t *testing.T, pack []byte) {
		blobs, err := tree.Unpack(pack)
		if err != nil {
			return
		}
		if again, err := tree.Unpack(tree.Pack(blobs)); err != nil || !slices.EqualFunc(again, blobs, bytes.Equal) {
			t.Errorf("%q comes back as %q: %v", blobs, again, err)
		}
	})
}
