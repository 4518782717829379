package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
)

// Each folder of testdata/golden was made by generate.sh, and is never made again or edited.
func TestGoldenStoresStillOpen(t *testing.T) {
	t.Parallel()
	folders, err := filepath.Glob("testdata/golden/format-*")
	if err != nil || len(folders) < events.Format {
		t.Fatalf("each format needs a golden store, and there are %v: %v", folders, err)
	}
	for _, folder := range folders {
		golden, err := filepath.Abs(folder)
		check(t, err)
		for name, fill := range map[string]func(*world){
			"data directory": func(w *world) {
				check(w.t, os.Mkdir(w.data, 0o700))
				check(w.t, exec.Command("tar", "--no-same-owner", "-xzf", golden+"/data.tar.gz", "-C", w.data).Run())
			},
			"backup": func(w *world) { w.must("restore", golden+"/backup") },
		} {
			t.Run(filepath.Base(folder)+" "+name, func(t *testing.T) {
				w := newWorld(t, marking())
				fill(w)
				for range 2 { // with the read model as it came, and rebuilt
					var got string
					for _, r := range w.history() {
						got += r.TaskName + " " + string(r.Status) + "\n"
					}
					if want := "greet succeeded\ndeploy rejected\ndeploy succeeded\nhold cancelled\nfail failed\ngreet succeeded\nflood succeeded\n"; got != want {
						t.Errorf("the history is:\n%s", got)
					}
					w.must("audit", "rebuild")
				}
				if said := w.read(filepath.Join(w.data, "daemon.log")); strings.Contains(said, "damaged") {
					t.Errorf("nothing is damaged, and the daemon says:\n%s", said)
				}
				last := w.show("last")
				if *last.Stdout != "hello é\n" || last.RerunOf == "" {
					t.Errorf("the last execution is %+v", last)
				}
				contains(t, w.must("history", "--refusals", "--trust"), " refused ", " trusted ", " untrusted ")
				contains(t, w.must("audit", "export"), string(events.TypeTokenCreated), string(events.TypePushed))
				w.trust()
				w.must("run", "mark", "new")
				contains(t, w.must("audit", "verify", "--checkpoint", golden+"/checkpoint"), "5 intact, 1 removed by retention, 0 missing, 0 altered")
				_, err := verifyByTheDocs(w.must("audit", "export"), w.read(golden+"/checkpoint"))
				check(t, err)
			})
		}
	}
}
