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
		{Path: "string", Optional: true, Guessed: true},
		{Path: "interpolation", Optional: true, Guessed: true},
	}
	if diff := cmp.Diff(want, Scan([]byte(tricky)).References); diff != "" {
		t.Error(diff)
	}
}

// No just has this string form. It stands for whatever syntax comes next.
const futureSyntax = `a:
x := r<it's>
import? 'local.just'
[private]
mod? web
# import? 'commented.just'
b:
`

func TestUnknownSyntaxHidesNoFile(t *testing.T) {
	want := []Reference{{Path: "local.just", Optional: true, Guessed: true}, {Module: "web", Optional: true, Guessed: true}}
	if diff := cmp.Diff(want, Scan([]byte(futureSyntax)).References); diff != "" {
		t.Error(diff)
	}
}

func TestUnknownSyntaxClosesTheRecipesBelowIt(t *testing.T) {
	root := &Module{
		Sources: []*Source{Scan([]byte(futureSyntax))},
		Modules: map[string]*Module{"web": {Guessed: true, Sources: []*Source{Scan([]byte("c:\n"))}}},
	}
	listing, err := List([]byte(`{"recipes":{"a":{"name":"a"},"b":{"name":"b"}},"modules":{"web":{"recipes":{"c":{"name":"c"}}}}}`), root)
	if err != nil || len(listing.Tasks) != 3 {
		t.Fatal(listing, err)
	}
	for _, task := range listing.Tasks {
		if (task.Closed == "") != (task.Name == "a") {
			t.Errorf("%s: closed is %q", task.Name, task.Closed)
		}
	}
}

func TestFormatStrings(t *testing.T) {
	for _, value := range []string{
		`f"{{ replace(name, "'", "") }}"`, `f'{{{{ "'`, `f"{{ f'{{ "'" }}' }}"`, `f"{{ if a == "'" { "b" } else { "c" }}}"`, `elf'{{'`,
	} {
		s := Scan([]byte("x := " + value + "\nimport? 'a'\nr:\n  {{ " + value + " }}\nimport? 'b'\n"))
		if diff := cmp.Diff([]Reference{{Path: "a", Optional: true}, {Path: "b", Optional: true}}, s.References); diff != "" {
			t.Error(value, diff)
		}
	}
}

func FuzzScan(f *testing.F) {
	f.Add([]byte(tricky))
	f.Add([]byte(futureSyntax + `f"{{ f'{{ "'" }}' }}" mod ? x x"\u{61}"`))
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
