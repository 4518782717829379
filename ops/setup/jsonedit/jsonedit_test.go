package jsonedit_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/ops/setup/jsonedit"
)

var additions = []jsonedit.Addition{
	jsonedit.Set("ours", "env", "PREFIX"),
	jsonedit.Append("rule", "allow"),
	jsonedit.Default(struct{ Args []string }{[]string{"a&b"}}, "servers", "runclerk"),
}

func add(t *testing.T, text string, additions ...jsonedit.Addition) string {
	t.Helper()
	added, err := jsonedit.Add(text, additions...)
	if err != nil {
		t.Fatal(err)
	}
	return added
}

func TestAddFollowsTheFilesLayout(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "{\n  \"allow\": [\n    \"rule\"\n  ]\n}\n",
		`{"allow": ["mine"]}`:        `{"allow": ["mine", "rule"]}`,
		"{\n\t\"a\": 1 // why\n}":    "{\n\t\"a\": 1, // why\n\t\"allow\": [\n\t\t\"rule\"\n\t]\n}",
		"{\"allow\": [\n    1,\n ]}": "{\"allow\": [\n    1,\n    \"rule\",\n ]}",
	} {
		if got := add(t, text, jsonedit.Append("rule", "allow")); got != want {
			t.Errorf("%q became %q, not %q", text, got, want)
		}
	}
}

func TestAddRefusesWhatItCannotUnderstand(t *testing.T) {
	for text, want := range map[string]string{"{": "not JSON", "[]": "not a JSON object", `{"env": 1}`: "env is not an object", `{"allow": {}}`: "allow is not a list"} {
		if _, err := jsonedit.Add(text, additions...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestAnEarlierValueIsReplacedInPlace(t *testing.T) {
	got := add(t, `{"hooks": ["id old", "mine"]}`, jsonedit.Append("id new", "hooks").Replacing("id "))
	if want := `{"hooks": ["id new", "mine"]}`; got != want {
		t.Errorf("got %s", got)
	}
}

func TestRemoveKeepsLaterEdits(t *testing.T) {
	const before = "{\n  \"env\": {\"PREFIX\": \"theirs\"}\n}\n"
	after := add(t, before, additions...)
	edited := strings.NewReplacer(`"rule"`, "\"rule\",\n    \"later\"", `  "servers"`, "  // A remark.\n  \"servers\"").Replace(after)
	got, err := jsonedit.Remove(edited, before, after)
	if want := "{\n  \"env\": {\"PREFIX\": \"theirs\"},\n  \"allow\": [\n    \"later\"\n  ]\n  // A remark.\n}\n"; got != want || err != nil {
		t.Errorf("got %v and:\n%s", err, got)
	}
	got, err = jsonedit.Remove(strings.Replace(after, "ours", "newer", 1), before, after)
	if want := strings.Replace(before, "theirs", "newer", 1); got != want || err != nil {
		t.Errorf("got %v and:\n%s", err, got)
	}
}

func FuzzAddAndRemove(f *testing.F) {
	for _, seed := range []string{"", "{}", "{/* a\nb */}", "{// a\n}", `{"allow":["rule",],}`, `{"env":{"PREFIX":[]},"env":{}} // end` + "\n", "{\"a\":1/*b*/,\"servers\":{}//c\n}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var was, is any
		after, err := jsonedit.Add(text, additions...)
		if err != nil || jsonedit.Decode(text, &was) != nil {
			return
		}
		if again := add(t, after, additions...); again != after || json.Valid([]byte(text)) && !json.Valid([]byte(after)) {
			t.Fatalf("%q became %q, and then %q", text, after, again)
		}
		back, err := jsonedit.Remove(after, text, after)
		if err != nil || jsonedit.Decode(back, &is) != nil || !reflect.DeepEqual(was, is) {
			t.Fatalf("%q came back as %q, with %v", text, back, err)
		}
	})
}
