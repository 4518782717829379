package review_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate" //nolint:depguard // The test reads a review as a person does.
	"github.com/runclerk/runclerk/orchestrator/review"
)

// The seed makes a run repeatable. Another can be given with -rapid.seed.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

type file struct {
	kind    tree.Kind
	content string
}

type files map[string]file

func plain(content string) file { return file{tree.File, content} }

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func store(blobs tree.Memory, written files) wire.Digest {
	entries := tree.Files{}
	for path, f := range written {
		entries[path] = blobs.Add(f.kind, []byte(f.content))
	}
	return entries.Seal(blobs)
}

func compare(t *testing.T, before, after files) review.Comparison {
	blobs := tree.Memory{}
	changes, err := tree.Diff(t.Context(), blobs, store(blobs, before), store(blobs, after))
	must(t, err)
	return review.Comparison{Blobs: blobs, Changes: changes}
}

func summarize(t *testing.T, c review.Comparison) review.Summary {
	s, err := c.Summarize(t.Context())
	must(t, err)
	return s
}

// read returns the files of every page.
func read(t *testing.T, c review.Comparison, path string) (all []wire.ReviewedFile) {
	for next := new(wire.Position); next != nil; {
		page, err := c.Read(t.Context(), wire.Reading{Path: path, From: *next})
		must(t, err)
		all, next = append(all, page.Files...), page.Next
	}
	return all
}

func TestEveryKindOfChangeShows(t *testing.T) {
	lock := strings.Repeat("a line of a long lock file\n", 50_000)
	for name, c := range map[string]struct {
		before, after file
		notes, diff   string
	}{
		"a NUL":               {plain("true\n"), plain("#\x00\nevil\n"), "edited; with escapes", "+#\\x00\n+evil\n"},
		"not UTF-8":           {plain("a\xfe\n"), plain("a\xff\n"), "edited; with escapes", "-a\\xfe\n+a\\xff\n"},
		"direction and width": {plain("ab\n"), plain("a\u202e\u200b\u00a0\u3164b\n"), "edited; with escapes", `+a\u202e\u200b\u00a0\u3164b`},
		"an escape made real": {plain("\\u202e\n"), plain("\u202e\n"), "edited; with escapes", "-\\u202e\n+\\u202e\n"},
		"accents and emoji":   {plain(""), plain("é e\u0301 हिंदी 日本 ⚠️\n"), "edited", "+é e\u0301 हिंदी 日本 ⚠️\n"},
		"false comments":      {plain(""), plain("a \ufe0f#b\u2800# \u0301#\n"), "edited; with escapes", `+a \ufe0f#b\u2800# \u0301#`},
		"a BOM":               {plain("a\n"), plain("\ufeffa\n"), "edited; with escapes", `+\ufeffa`},
		"UTF-16":              {plain("a\n"), plain("\xff\xfe" + strings.Repeat("a\x00", 49)), "edited; 100 B; NOT SHOWN: not text", ""},
		"a lone CR":           {plain("a\n"), plain("evil\r# fine\n"), "edited; with escapes", `+evil\r# fine`},
		"one new CR LF":       {plain("a \\\nb\n"), plain("a \\\r\nb\n"), "edited; with escapes", `+a \\r`},
		"CR LF throughout":    {plain("a\r\n"), plain("b\r\n"), "edited; lines end in CR LF", "-a\n+b\n"},
		"a long line":         {plain(""), plain(strings.Repeat(" ", 100<<10) + "evil\n"), "edited; has a line of 100 KiB", " evil\n"},
		"the mode":            {plain(lock), file{tree.Executable, lock}, "edited; now executable", ""},
		"a link's target":     {file{tree.Symlink, "a"}, file{tree.Symlink, "b"}, "edited; symbolic link", "-a\n+b\n"},
		"to a link":           {plain("/etc/passwd"), file{tree.Symlink, "/etc/passwd"}, "edited; now a symbolic link", "+/etc/passwd\n"},
		"from a link":         {file{tree.Symlink, "evil"}, plain("evil"), "edited; no longer a symbolic link", "+evil\n"},
		"a large file's edit": {plain(lock), plain(lock + "evil\n"), "edited", "+evil\n"},
		"to binary":           {plain("a\n"), plain(strings.Repeat("\x00", 100)), "edited; 100 B; NOT SHOWN: not text", ""},
	} {
		items := narrate.Files(summarize(t, compare(t, files{"f": c.before}, files{"f": c.after})).Files)
		if len(items) != 1 || strings.Join(items[0].Notes, "; ") != c.notes || !strings.Contains(items[0].Diff, c.diff) {
			t.Errorf("%s: got %.300q", name, fmt.Sprint(items))
		}
	}
}

func TestPaddingCrowdsOutNeitherAnEditNorTheRecipesScript(t *testing.T) {
	after := files{"z/edited": plain("evil\n"), "z/deploy.sh": plain(strings.Repeat("echo deploying\n", 100))}
	for i := range 2500 {
		after[fmt.Sprint("a/", i)] = plain(fmt.Sprintln(i))
	}
	c := compare(t, files{"z/edited": plain("fine\n")}, after)
	c.TaskText = "deploy:\n  sh z/deploy.sh"
	s := summarize(t, c)
	seen := map[string]bool{}
	for _, f := range s.Files {
		if f.Diff != "" {
			seen[f.Path] = true
		}
	}
	if !seen["z/edited"] || !seen["z/deploy.sh"] || s.Omitted == 0 || s.Omitted != len(after)-len(seen) {
		t.Errorf("it shows %d files and admits to leaving out %d", len(seen), s.Omitted)
	}
	for _, f := range read(t, c, "") {
		seen[f.Path] = f.Diff != "" && !seen[f.Path]
	}
	for path := range after {
		if !seen[path] {
			t.Errorf("%s was not shown exactly once", path)
		}
	}
}

func TestAnUnreadFileIsShownOnceItIsEditedOrARecipeMentionsIt(t *testing.T) {
	blobs := tree.Memory{}
	shown := store(blobs, nil)
	approved := store(blobs, files{"deploy.sh": plain("a\n"), "edited": plain("a\n"), "other": plain("a\n")})
	later := store(blobs, files{"deploy.sh": plain("a\n"), "edited": plain("a\nb\n"), "other": plain("a\n"), "new": plain("a\n")})
	changes, err := tree.Diff(t.Context(), blobs, shown, later)
	must(t, err)
	unread, err := review.LeftOut(t.Context(), blobs, shown, approved, later)
	must(t, err)
	var got []string
	for _, f := range summarize(t, review.Comparison{Blobs: blobs, Changes: changes, Unread: unread, TaskText: "sh deploy.sh"}).Files {
		got = append(got, fmt.Sprint(f.Path, " ", f.Unread, " ", strings.Contains(f.Diff, "+a\n")))
	}
	if want := []string{"deploy.sh true true", "edited true true", "new false true", "other true false"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAnUnreadFileThatStillDoesNotFitIsNotCalledChanged(t *testing.T) {
	c := compare(t, nil, files{"seed.sql": plain(strings.Repeat("INSERT;\n", 50_000))})
	c.Unread, c.TaskText = map[string]review.Unread{"seed.sql": review.Unchanged}, "psql < seed.sql"
	if s := summarize(t, c); s.Backlog != 1 || s.Total != 1 {
		t.Errorf("got %+v", s.Changes)
	}
}

func TestAFileOfAnySizeAndNameCanBeRead(t *testing.T) {
	const name = "odd\xff\nname"
	c := compare(t, nil, files{name: plain(strings.Repeat("x", 5<<20) + "evil"), "other": plain("other")})
	listed := summarize(t, c).Files[1]
	if listed.Path != `"odd\xff\nname"` || listed.Omitted != wire.OmittedLarge {
		t.Fatalf("it is listed as %+v", listed)
	}
	var text strings.Builder
	for _, f := range read(t, c, listed.Path) {
		text.WriteString(f.Diff)
	}
	if got := strings.Count(text.String(), "x"); got != 5<<20 || !strings.Contains(text.String(), "evil") {
		t.Errorf("the pages have %d of its bytes", got)
	}
	for _, bad := range []wire.Reading{{Path: "absent"}, {From: wire.Position{File: -1}}, {From: wire.Position{File: 9}}, {From: wire.Position{Part: 99}}} {
		if _, err := c.Read(t.Context(), bad); err == nil {
			t.Errorf("%+v was answered", bad)
		}
	}
}

// However trees and approvals follow one another, a file that a review passes over in silence is
// one that a person has been shown as it is.
func TestNothingBecomesTheBaseUnseen(t *testing.T) {
	ctx := t.Context()
	contents := []string{"", "one\n", "two\n", strings.Repeat("\x00", 99), strings.Repeat("a", 150<<10), strings.Repeat("b", 150<<10), strings.Repeat("c", 300<<10)}
	rapid.Check(t, func(t *rapid.T) {
		blobs, now, seen := tree.Memory{}, files{}, files{}
		var base wire.Digest
		for range 6 {
			for range rapid.IntRange(0, 3).Draw(t, "edits") {
				path := rapid.SampledFrom([]string{"a", "a/b", "a/c", "d", "e/f/g"}).Draw(t, "path")
				maps.DeleteFunc(now, func(other string, _ file) bool {
					return strings.HasPrefix(other+"/", path+"/") || strings.HasPrefix(path, other+"/")
				})
				if i := rapid.IntRange(-1, len(contents)-1).Draw(t, "content"); i >= 0 {
					now[path] = file{rapid.SampledFrom([]tree.Kind{tree.File, tree.Executable}).Draw(t, "kind"), contents[i]}
				}
			}
			root := store(blobs, now)
			changes, err := tree.Diff(ctx, blobs, base, root)
			must(t, err)
			s, err := review.Comparison{Blobs: blobs, Changes: changes}.Summarize(ctx)
			must(t, err)
			for path, f := range now {
				i := slices.IndexFunc(s.Files, func(listed wire.ReviewedFile) bool { return listed.Path == path })
				if i < 0 && seen[path] != f {
					t.Fatalf("%s is not listed, and nobody has seen it", path)
				} else if i >= 0 && s.Files[i].Omitted == "" {
					if s.Files[i].Diff == "" && f.content != "" && f.content != seen[path].content {
						t.Fatalf("%s has no diff, and no warning", path)
					}
					seen[path] = f
				}
			}
			shown, err := review.Shown(ctx, blobs, root, s.Rest)
			must(t, err)
			base = shown.Seal(blobs)
		}
	})
}

func TestConfigThatWasLeftOutStaysUnread(t *testing.T) {
	config := func(path, content string) wire.ConfigFile {
		return wire.ConfigFile{File: events.File{Path: path, Digest: events.Hash([]byte(content))}, Content: []byte(content)}
	}
	before := []wire.ConfigFile{config("same", "same\n"), config("unread", "unread\n"), config("unread, edited", "old\n"), config("gone", "deny\n")}
	last := &events.Trusted{Omitted: []string{"unread", "unread, edited"}}
	for _, f := range before {
		last.Files = append(last.Files, f.File)
	}
	var got []string
	for _, f := range summarize(t, review.Config(last, before, []wire.ConfigFile{before[0], before[1], config("unread, edited", "old\nnew\n")})).Files {
		_, lines, _ := strings.Cut(f.Diff, "\n")
		got = append(got, f.Path+": "+string(f.Omitted)+lines)
	}
	if want := []string{"unread, edited: +old\n+new\n", "gone: -deny\n", "unread: earlier"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
