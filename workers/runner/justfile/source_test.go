package justfile

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

const tricky = "set shell := [\n  'bash',\n  '-c',\n]\n" + `import? "a\tb.just" # import 'comment'
[private]
mod? web x'~/web'
[windows]
import 'windows.just'
mod := 'a variable'
import a='b': mod
text := '''
import 'string'
'''
recipe a=(':' + "\"") : \
    other
  import 'body'

  {{ '
import "interpolation"
' }} {{{{ '
mod last
`

func TestScanReferences(t *testing.T) {
	want := []Reference{
		{Path: "a\tb.just", Optional: true},
		{Module: "web", Path: "~/web", Expands: true, Optional: true, Private: true},
		{Path: "windows.just", Optional: true},
		{Module: "last"},
	}
	if diff := cmp.Diff(want, Scan([]byte(tricky)).References); diff != "" {
		t.Error(diff)
	}
}

func FuzzScan(f *testing.F) {
	f.Add([]byte(tricky))
	f.Add([]byte("alias a := b::c\nset script-interpreter := ['sh']\n# [allow-agent]\n@a *b: (c::d b)\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, r := range Scan(content).References {
			if r.Module == "" && r.Path == "" {
				t.Errorf("a reference to nothing in %q", content)
			}
		}
	})
}

func FuzzList(f *testing.F) {
	f.Add([]byte(`{"recipes":{"a":{"name":"a","body":[["x ",[["call","quote",["variable","p"]]]]],"attributes":[{"script":null}],` +
		`"parameters":[{"name":"p","default":["join","a",["if"]]}],"dependencies":[{"recipe":"a","arguments":[["variable","p"]]}]}}}`))
	f.Fuzz(func(t *testing.T, dump []byte) {
		listing, err := List(dump, &Module{Dir: "/project"})
		if (listing == nil) == (err == nil) {
			t.Errorf("got %v and %v", listing, err)
		}
	})
}
