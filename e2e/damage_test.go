package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/runclerk/runclerk/e2e/fixture"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// streamDir returns a stream's folder within a data directory.
func streamDir(name string) string { return "store/jetstream/STORE/streams/" + name }

// A storeSnapshot is the content of a data directory's files, by relative path.
type storeSnapshot = files

func (w *world) snapshotStore() storeSnapshot {
	all := storeSnapshot{}
	check(w.t, fs.WalkDir(os.DirFS(w.data), ".", func(path string, entry fs.DirEntry, err error) error {
		if path == "caches" || path == "scratch" {
			return fs.SkipDir
		} else if err == nil && entry.Type().IsRegular() && path != "daemon.log" {
			all[path] = w.read(filepath.Join(w.data, path))
		}
		return err
	}))
	return all
}

// A harm changes one file. If it hits what the store cannot make again, it must be reported.
type harm struct {
	name, path string
	do         func(string) string
	reported   bool
}

func harms(store storeSnapshot) (all []harm) {
	at := func(path string, offset int, reported bool) {
		all = append(all,
			harm{fmt.Sprintf("flip %s at %d", path, offset), path, func(s string) string { return s[:offset] + string([]byte{s[offset] ^ 4}) + s[offset+1:] }, reported},
			harm{fmt.Sprintf("cut %s at %d", path, offset), path, func(s string) string { return s[:offset] }, reported})
	}
	log, out := streamDir("LOG"), streamDir("OUTPUT")
	block := store[log+"/msgs/1.blk"]
	for _, offset := range []int{0, 100, len(block) / 2, strings.LastIndex(block, string(events.TypeStarted)), len(block) - 1} {
		at(log+"/msgs/1.blk", offset, true)
	}
	for _, offset := range []int{1, len(store[out+"/msgs/1.blk"]) / 2, len(store[out+"/msgs/1.blk"]) - 12} {
		at(out+"/msgs/1.blk", offset, true)
	}
	for _, path := range []string{
		log + "/meta.inf", log + "/meta.sum", log + "/msgs/index.db", out + "/meta.inf", streamDir("PRIVATE") + "/msgs/1.blk",
		"history.db", "log.head", "checkpoint", "log.key",
	} {
		if store[path] != "" {
			at(path, len(store[path])/4, path == "checkpoint" || path == "log.key")
		}
	}
	return all
}

func TestDamageToTheStoreIsReportedAndRunsNothingAgain(t *testing.T) {
	project := files{
		"justfile":      recipes("mark word:\n@echo {{word}} >> ran; while [ ! -e go ]; do sleep 0.02; done; echo marked {{word}}"),
		"runclerk.toml": "[tasks.mark]\nconcurrency = 'one'\n", // so that the log has requests apart from their starts
	}
	for _, end := range []string{"a stop", "a crash"} {
		t.Run("after "+end, func(t *testing.T) {
			w := trustedWorld(t, project)
			for _, word := range []string{"a", "b", "c"} {
				w.detach("--idempotency-key", word, "mark", word)
			}
			w.write(files{"go": ""})
			w.drained()
			history := w.must("history", "--json")
			if end == "a crash" {
				pid := w.status().PID
				check(t, syscall.Kill(pid, syscall.SIGKILL))
				eventually(t, "the daemon is gone", func() bool { return strings.Contains(w.cli("stop").stderr, "not running") })
			}
			w.must("stop")
			store := w.snapshotStore()
			for _, h := range harms(store) {
				check(t, os.RemoveAll(w.data))
				fixture.Write(t, w.data, store)
				fixture.Write(t, w.data, files{h.path: h.do(store[h.path])})
				verified := w.cli("audit", "verify")
				switch {
				case verified.code == 0 && (h.reported || w.must("history", "--json") != history || !strings.Contains(verified.stdout, "3 intact")):
					t.Errorf("%s: unreported\n%s", h.name, verified.stdout)
				case verified.code != 0 && !strings.Contains(verified.stderr, "damaged") && !strings.Contains(verified.stderr, "verification failed"):
					t.Errorf("%s: %s", h.name, verified.stderr)
				}
				w.cli("run", "--idempotency-key", "c", "mark", "c")
				w.cli("run", "mark", "new") // It holds the same key, so whatever was revived comes first.
				if ran := w.read("ran"); strings.ReplaceAll(ran, "new\n", "") != "a\nb\nc\n" {
					t.Fatalf("%s: these ran: %q", h.name, ran)
				}
				w.must("stop")
			}
		})
	}
}

func TestADamagedLogCanBeReadAndThenReplacedByABackup(t *testing.T) {
	w := trustedWorld(t, marking())
	w.must("run", "mark", "early")
	w.must("backup", "backup")
	w.must("run", "mark", "late")
	w.must("stop")
	block := filepath.Join(w.data, streamDir("LOG"), "msgs/1.blk")
	check(t, os.Truncate(block, int64(strings.Index(w.read(block), `"late"`))))

	w.fails("damaged at event 7", "run", "mark", "more")
	w.fails("runclerk restore", "status")
	w.fails("no backup was made", "backup", "second")
	contains(t, w.fails("will not verify", "audit", "export").stdout, `"early"`)
	contains(t, w.must("logs", "last"), "marked early")
	w.must("stop")
	check(t, os.Rename(w.data, w.data+".damaged"))
	w.must("restore", "backup")
	w.must("run", "mark", "more")
	if ran := w.read("ran"); ran != "early\nlate\nmore\n" {
		t.Errorf("these ran: %q", ran)
	}
}

func TestTheReadModelRebuildsItself(t *testing.T) {
	w := trustedWorld(t, marking())
	path := filepath.Join(w.data, "history.db")
	each := func(do func(path string) error) func() {
		return func() {
			for _, suffix := range []string{"", "-wal"} {
				if err := do(path + suffix); !errors.Is(err, fs.ErrNotExist) {
					check(t, err)
				}
			}
		}
	}
	overwrite := each(func(path string) error {
		return os.WriteFile(path, bytes.Repeat([]byte("junk"), len(w.read(path))/4), 0o600)
	})
	for _, running := range []bool{false, true} {
		for name, damage := range map[string]func(){
			"deleted": each(os.Remove), "overwritten": overwrite, "cut": each(func(path string) error { return os.Truncate(path, 5000) }),
			"rebuilt": func() { w.must("audit", "rebuild") },
		} {
			w.must("run", "mark", name)
			before := w.must("history", "--json")
			if !running {
				w.must("stop")
			}
			damage()
			w.must("run", "mark", "next")
			for range 2 { // now, and after a restart
				if _, after, _ := strings.Cut(w.must("history", "--json", "--limit", "0"), "\n"); after != before {
					t.Fatalf("%s, with the daemon running %t:\n%s\nbecame\n%s", name, running, before, after)
				}
				w.must("stop")
			}
		}
	}
}

// flipBit changes one bit of a file, in place. Doing so again mends it.
func flipBit(t *testing.T, path string, offset int) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	check(t, err)
	defer file.Close()
	b := []byte{0}
	_, err = file.ReadAt(b, int64(offset))
	check(t, err)
	b[0] ^= 1
	_, err = file.WriteAt(b, int64(offset))
	check(t, err)
}

func TestAReadThatMeetsDamageInMidLogStopsAllStarts(t *testing.T) {
	w := trustedWorld(t, marking())
	for _, word := range []string{"early", "middle", "late"} {
		w.must("run", "mark", word)
	}
	history := w.history()
	middle := history[1]
	requested := strings.Split(w.must("audit", "export"), "\n")[5]
	w.must("stop")
	block := filepath.Join(w.data, streamDir("LOG"), "msgs/1.blk")
	offset, whole := strings.Index(w.read(block), `"middle"`), w.snapshotStore()
	for _, read := range [][]string{
		{"show", middle.ID}, {"replay", middle.ID}, {"logs", middle.ID}, {"audit", "verify"}, {"audit", "export"},
		{"backup", "backup"}, {"history", "--at", decode[events.Envelope](t, requested).Time.Format(time.RFC3339Nano)}, {"audit", "rebuild"},
	} {
		check(t, os.RemoveAll(w.data))
		fixture.Write(t, w.data, whole)
		flipBit(t, block, offset)
		w.must("status") // A start does not read that far back.
		w.fails("event 6", read...)
		for range 2 { // now, and after a restart
			eventually(t, "status says where", func() bool { return strings.Contains(w.cli("status").stderr, "damaged at event 6") })
			w.fails("damaged at event 6", "run", "mark", "more")
			// A rebuild that meets the damage leaves no read model, until the store is opened again.
			eventually(t, "what lies before the damage is shown", func() bool { return strings.Contains(w.cli("show", history[2].ID).stdout, "early") })
			w.must("stop")
		}
	}
	if ran := w.read("ran"); ran != "early\nmiddle\nlate\n" {
		t.Errorf("these ran: %q", ran)
	}
}

func TestAFlippedKeyInTheReadModelRunsNothingAgain(t *testing.T) {
	w := trustedWorld(t, marking())
	const key = "a-key-to-find"
	w.must("run", "--idempotency-key", key, "mark", "once")
	w.must("stop")
	path := filepath.Join(w.data, "history.db")
	whole := w.read(path)
	places := regexp.MustCompile(key).FindAllStringIndex(whole, -1)
	if len(places) < 2 {
		t.Fatalf("the key should be in a row and in an index, and is in %d places", len(places))
	}
	for _, place := range places {
		check(t, os.WriteFile(path, []byte(whole), 0o600))
		flipBit(t, path, place[0])
		contains(t, w.must("run", "--idempotency-key", key, "mark", "once"), "marked once")
		w.must("stop")
	}
	if ran := w.read("ran"); ran != "once\n" {
		t.Errorf("these ran: %q", ran)
	}
}

func TestAVeryDeepDataDirectoryWorks(t *testing.T) {
	w := newWorld(t, marking())
	w.data = filepath.Join(w.root, strings.Repeat(strings.Repeat("d", 99)+"/", 30))
	w.env = append(w.env, "RUNCLERK_HOME="+w.data)
	w.trust()
	w.must("run", "mark", "deep")
	w.must("stop")
	contains(t, w.must("history"), "mark deep")
	contains(t, w.must("audit", "verify"), "1 intact")
	deeper := filepath.Join(w.data, strings.Repeat(strings.Repeat("d", 99)+"/", 10))
	w.with("RUNCLERK_HOME="+deeper).fails("set RUNCLERK_HOME to a shorter one", "status")
}

func TestWhatRunsWhenDamageIsMetFinishes(t *testing.T) {
	w := trustedWorld(t, files{"justfile": marking()["justfile"] + recipes("gated:\n@until [ -e go ]; do sleep 0.02; done; echo after")})
	w.must("run", "mark", "early")
	id := w.detach("gated")
	w.await(id, events.Running)
	block := filepath.Join(w.data, streamDir("LOG"), "msgs/1.blk")
	offset := strings.Index(w.read(block), `"early"`)
	flipBit(t, block, offset)
	w.fails("event 3", "audit", "verify")
	contains(t, w.fails("FAIL", "doctor").stdout, "damaged at event 3")
	w.write(files{"go": ""})
	contains(t, w.must("logs", "-f", id), "after")
	w.await(id, events.Succeeded)
	w.fails("damaged at event 3", "run", "mark", "more")

	// As when a disk fails to read a block for a while.
	flipBit(t, block, offset)
	w.awaitHealth()
	w.must("run", "mark", "more")
}

func TestReadingPastTheLogsEndIsNoDamage(t *testing.T) {
	w := trustedWorld(t, marking())
	c := w.directClient()
	for _, span := range []wire.Span{{After: 2, Last: 100}, {After: 50, Last: 100}, {After: math.MaxUint64, Last: 1}} {
		_, err := client.Call(t.Context(), c, wire.OpDump, wire.Dump{Stream: wire.LogStream, Span: span})
		check(t, err)
	}
	w.must("run", "mark", "still")
}
