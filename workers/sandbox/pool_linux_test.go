package sandbox

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// writeOnly hides a writer's ReadFrom.
type writeOnly struct{ io.Writer }

func TestStreams(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world) {
		input := make([]byte, 5<<20)
		rand.Read(input)
		var stdout, stderr bytes.Buffer
		c := w.command(`tee /dev/stderr </dev/stdin >/dev/stdout`)
		c.Stdin, c.Stdout, c.Stderr = bytes.NewReader(input), &stdout, writeOnly{&stderr}
		result, err := w.pool.Run(w.Context(), w.view, c)
		if err != nil || result.ExitCode != 0 || !bytes.Equal(stdout.Bytes(), input) || !bytes.Equal(stderr.Bytes(), input) {
			w.Errorf("got %+v, %v, with %d and %d bytes", result, err, stdout.Len(), stderr.Len())
		}
		if len(w.pool.largePipes) != 0 {
			w.Error("an enlarged pipe is still counted")
		}
		w.prints(`cat; echo "$(head -c 1 /dev/urandom | wc -c)"`, "1")
	}, full, landlock, off)
}

func TestBlockedWriterLosesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	reader, writer := io.Pipe()
	c := w.command(strays + `head -c 50000 /dev/zero; touch done`)
	c.Stdout = writer
	go func() {
		_, err := w.pool.Run(t.Context(), w.view, c)
		writer.CloseWithError(err)
	}()
	w.eventually("the tree has ended", func() bool { return exists(w.path("project/done")) && !w.straysLive() })
	if output, err := io.ReadAll(reader); err != nil || len(output) != len("started\n")+50000 {
		t.Errorf("got %d bytes, %v", len(output), err)
	}
}

func TestLargeEnvironmentArrivesWhole(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	var output strings.Builder
	c := Command{Argv: []string{"/usr/bin/env"}, Stdout: &output}
	for i := range 8 {
		c.Env = append(c.Env, fmt.Sprint("V", i, "=", strings.Repeat("\xff", 100_000)))
	}
	if _, err := w.pool.Run(t.Context(), w.view, c); err != nil || output.String() != strings.Join(c.Env, "\n")+"\n" {
		t.Errorf("got %d bytes, %v", output.Len(), err)
	}
}

// This test runs alone, since it counts the descriptors of the whole process.
func TestThousandTasksLeakNothing(t *testing.T) {
	w := newWorld(t, full)
	count := func(folder string) int {
		names, err := namesIn(folder)
		w.must(err)
		return len(names)
	}
	const mounts = `wc -l < /proc/self/mountinfo`
	mountsInside, mountsOutside := w.inside(mounts), w.outside(mounts)
	helper, descriptors := w.helperPID(), count("/proc/self/fd")
	helperDescriptors := func() int64 { // the folder is closed to us, but its size is their number
		info, err := os.Stat(fmt.Sprintf("/proc/%d/fd", helper))
		w.must(err)
		return info.Size()
	}
	before := helperDescriptors() + 1 // one may be open for the wipe
	for i := range 1000 {
		w.view.Owner = fmt.Sprint(i / 10)
		w.inside(`:`)
	}
	w.prints(mounts, mountsInside)
	if threads := count(fmt.Sprintf("/proc/%d/task", helper)); threads > 16 || helperDescriptors() > before {
		t.Errorf("the helper has %d threads, and went from %d descriptors to %d", threads, before, helperDescriptors())
	}
	if w.helperPID() != helper || count("/proc/self/fd") > descriptors || w.outside(mounts) != mountsOutside {
		t.Error("the worker has a new helper, descriptor or mount")
	}
}

func TestConcurrentCommands(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	var running sync.WaitGroup
	for i, level := range []events.Level{full, full, full, full, landlock, off} {
		running.Go(func() {
			view := w.view
			view.Level, view.Owner = level, fmt.Sprint(i%2)
			for range 10 {
				if result, err := w.pool.Run(t.Context(), view, w.command(fmt.Sprint("exit ", i))); err != nil || result.ExitCode != i {
					t.Errorf("got %+v, %v, want code %d", result, err, i)
				}
			}
		})
	}
	running.Wait()
	if len(w.pool.idle) != 1 {
		t.Errorf("%d helpers are idle", len(w.pool.idle))
	}
	w.pool.idle[0].idleSince = w.pool.idle[0].idleSince.Add(-idleLifetime)
	w.pool.expire()
	if len(w.pool.idle) != 0 {
		t.Error("an old helper stayed")
	}
	w.pool.Close()
	w.refused("closed")
}

func TestReplacedBinary(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	if got := w.outside(`cp $SELF old; exec 7<old; rm old; /proc/self/fd/7 probe worker full $PWD 'echo ran'`); got != "ran" {
		t.Errorf("got %q", got)
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world) { w.must(w.pool.Check(w.Context(), w.view.Level)) }, full, landlock, off)
}

func TestBlockedNamespaces(t *testing.T) {
	t.Parallel()
	if !nested(t) {
		return
	}
	for _, kind := range []string{"mnt", "user"} {
		w := newWorld(t, full)
		// Two mount namespaces would be needed: the helper starts, and its first room fails.
		limit, remedy := "1", "user namespaces"
		if kind == "user" {
			limit, remedy = "0", "sysctl user.max_user_namespaces"
		}
		w.must(os.WriteFile("/proc/sys/user/max_"+kind+"_namespaces", []byte(limit), 0))
		if err := w.pool.Check(t.Context(), full); !wire.Is(err, wire.NoSandbox) || !strings.Contains(err.Error(), remedy) {
			t.Errorf("got %v", err)
		}
		w.refused(`sandbox = "landlock"`)
		w.must(w.pool.Check(t.Context(), landlock))
	}
}

func TestKernelWithoutLandlock(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	w.outside(`probe without-landlock $SELF probe worker full $PWD 'touch made; ! touch ../escaped'; test -e made`)
	if got := w.outside(`probe without-landlock $SELF probe worker landlock $PWD 'touch ran' || test ! -e ran`); !strings.Contains(got, "no Landlock") {
		t.Errorf("got %q", got)
	}
}

func TestOlderLandlockVersions(t *testing.T) {
	t.Parallel()
	w := newWorld(t, landlock)
	script := fmt.Sprintf(`touch made; for try in "touch ../escaped" "$SELF probe send unix %s" "$SELF probe send tcp %s"; `+
		`do if $try; then exit 1; fi; done`, w.listen("unix", w.path("s")), w.listen("tcp", "127.0.0.1:0"))
	for abi := 1; abi <= min(landlockABI(), abiUnixSockets); abi++ {
		w.outside(fmt.Sprintf(`probe landlock %d $PWD '%s'; rm made`, abi, script))
	}
	if len(gaps(full, abiUnixSockets)) != 0 || len(gaps(full, 0)) != 3 {
		t.Error("the full level's gaps do not follow the kernel")
	}
}

func TestAppArmorProfileQuotesThePath(t *testing.T) {
	t.Parallel()
	if got := AppArmorProfile(`/my "bin"/*`); !strings.Contains(got, `"/my \042bin\042/\*" flags=(unconfined)`) {
		t.Errorf("got %s", got)
	}
}

func BenchmarkTrue(b *testing.B) {
	b.Run("plain exec", func(b *testing.B) {
		for b.Loop() {
			cmd := &exec.Cmd{Path: "/bin/true", Env: []string{}, Stdout: writeOnly{io.Discard}, Stderr: io.Discard}
			if err := cmd.Run(); err != nil {
				b.Fatal(err)
			}
		}
	})
	bench := func(name string, level events.Level, pins int, each func(*world)) {
		b.Run(name, func(b *testing.B) {
			w := newWorld(b, level)
			w.view.Limits = events.Limits{MemoryBytes: 1 << 30, Processes: 1000, TempBytes: 1 << 30}
			for i := range pins {
				path := w.path(fmt.Sprint("project/", i))
				w.must(os.WriteFile(path, make([]byte, 500), 0o644))
				w.view.Pins = append(w.view.Pins, Pin{Path: path, Content: make([]byte, 500)})
			}
			c := Command{Argv: []string{"/bin/true"}, Stdout: writeOnly{io.Discard}, Stderr: io.Discard}
			w.inside(`true`)
			for b.Loop() {
				each(w)
				_, err := w.pool.Run(b.Context(), w.view, c)
				w.must(err)
			}
		})
	}
	same := func(*world) {}
	another := func(w *world) { w.view.Owner = rand.Text() }
	bench("same view", full, 1, same)
	bench("same view, 2000 pins", full, 2000, same)
	bench("new view", full, 1, another)
	bench("new view, 2000 pins", full, 2000, another)
	bench("landlock", landlock, 0, same)
	bench("off", off, 0, same)
}

// BenchmarkNewFiles shows what the broker adds to each file that a task makes and removes.
func BenchmarkNewFiles(b *testing.B) {
	for _, level := range []events.Level{off, full} {
		b.Run(string(level), func(b *testing.B) {
			w := newWorld(b, level)
			w.view.Guard.Root = w.path("project")
			for b.Loop() {
				w.inside(`mkdir d; for i in $(seq 1000); do echo x > d/$i; done; rm -r d`)
			}
		})
	}
}

func BenchmarkOutput(b *testing.B) {
	w := newWorld(b, full)
	c := w.command(`dd if=/dev/zero bs=1M count=256`)
	c.Stdout = writeOnly{io.Discard}
	b.SetBytes(256 << 20)
	for b.Loop() {
		_, err := w.pool.Run(b.Context(), w.view, c)
		w.must(err)
	}
}
