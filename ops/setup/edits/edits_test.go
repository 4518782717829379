package edits

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/workers/files"
)

// line is a change that keeps one line in a file, in place of any earlier one of ours.
func line(path, ours string) Change {
	return Change{
		Path: path,
		Add: func(text string) (string, error) {
			if strings.Contains(text, "broken") {
				return "", errors.New("line 1 is broken")
			}
			if strings.Contains(text, ours) {
				return text, nil
			}
			return strings.ReplaceAll(text, "old\n", "") + ours, nil
		},
		Remove: func(text, before, after string) (string, error) {
			return strings.Replace(text, strings.TrimPrefix(after, before), "", 1), nil
		},
	}
}

type desk struct {
	Ledger
	t    *testing.T
	path string
}

func newDesk(t *testing.T, name string) desk {
	project := files.Real(t.TempDir())
	return desk{Ledger{Dir: filepath.Join(t.TempDir(), "setup"), Project: project}, t, filepath.Join(project, name)}
}

func (d desk) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d desk) carryOut(edits []Edit, problems []error) int {
	d.t.Helper()
	d.must(errors.Join(problems...))
	d.must(d.Apply(edits...))
	return len(edits)
}

func (d desk) save(text string) { d.must(os.WriteFile(d.path, []byte(text), 0o600)) }

func (d desk) expect(want string) {
	d.t.Helper()
	if got, err := os.ReadFile(d.path); string(got) != want || err != nil {
		d.t.Fatalf("the file has %q (%v), and should have %q", got, err, want)
	}
}

func TestAnAdditionKeepsHowTheFileWasSavedAndIsTakenBackExactly(t *testing.T) {
	d := newDesk(t, "settings")
	d.save("\uFEFFmine\r\n")
	change := line(d.path, "ours\n")
	d.carryOut(d.PlanAdd(change))
	d.expect("\uFEFFmine\r\nours\r\n")
	if info, _ := os.Stat(d.path); info.Mode().Perm() != 0o600 {
		t.Errorf("its mode is now %v", info.Mode())
	}
	if d.carryOut(d.PlanAdd(change)) != 0 {
		t.Error("a second run had something to do")
	}
	d.carryOut(d.PlanRemove(change))
	d.expect("\uFEFFmine\r\n")
}

func TestRemovalKeepsLaterEdits(t *testing.T) {
	d := newDesk(t, "settings")
	d.carryOut(d.PlanAdd(line(d.path, "old\n")))
	d.save("first\nold\n")
	d.carryOut(d.PlanAdd(line(d.path, "ours\n")))
	d.save("first\nours\nsecond\n")
	d.carryOut(d.PlanRemove(line(d.path, "ours\n")))
	d.expect("first\nsecond\n")
}

func TestRemovalKeepsWhatThePersonHadAlready(t *testing.T) {
	d := newDesk(t, "settings")
	d.save("ours\n")
	d.carryOut(d.PlanAdd(line(d.path, "ours\n")))
	d.carryOut(d.PlanRemove(line(d.path, "ours\n")))
	d.expect("ours\n")
}

func TestRemovalDeletesTheFilesAndFoldersThatWereMade(t *testing.T) {
	d := newDesk(t, "a/one")
	changes := []Change{line(d.path, "ours\n"), line(filepath.Join(d.Project, "a/b/two"), "ours\n")}
	d.carryOut(d.PlanAdd(changes...))
	d.expect("ours\n")
	d.carryOut(d.PlanRemove(changes...))
	for _, dir := range []string{d.Project, d.Dir} {
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("%s still has %v", dir, left)
		}
	}
}

func TestAFileIsLeftAloneIfItCannotBeUnderstoodOrLeadsOutside(t *testing.T) {
	d := newDesk(t, "settings")
	d.save("broken")
	link := filepath.Join(d.Project, "link")
	d.must(os.Symlink(t.TempDir(), link))
	edits, problems := d.PlanAdd(line(d.path, "ours\n"), line(filepath.Join(link, "settings"), "ours\n"))
	if text := fmt.Sprint(problems); len(edits) > 0 || !strings.Contains(text, "line 1 is broken") || !strings.Contains(text, "outside the project") {
		t.Errorf("got %v and %s", edits, text)
	}
}

func TestAFileThatChangedSinceThePlanIsNotWritten(t *testing.T) {
	d := newDesk(t, "settings")
	edits, _ := d.PlanAdd(line(d.path, "ours\n"))
	d.save("mine\n")
	if d.Apply(edits...) == nil {
		t.Error("the edit was made")
	}
	d.expect("mine\n")
}
