package store_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/runclerk/runclerk/e2e/fixture/streamtest"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/audit"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
)

// A directory is a data directory with a real JetStream, and the store that was last opened on it.
type directory struct {
	*store.Store
	t      *testing.T
	config store.Config
}

// newDirectory returns one whose log has three events, each in a batch of its own.
func newDirectory(t *testing.T) *directory {
	d := &directory{t: t, config: store.Config{Dir: datadir.Dir(t.TempDir()), Connect: streamtest.Serve(t), Replicas: 1, Progress: func(uint64, uint64) {}}}
	d.must(os.Mkdir(d.config.Dir.Path(datadir.Store), 0o700))
	d.open()
	t.Cleanup(func() { d.must(d.Close()) })
	d.append(&events.Trusted{})
	d.append(&events.Untrusted{})
	return d
}

func (d *directory) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *directory) open() {
	opened, err := store.Open(d.t.Context(), d.config)
	d.must(err)
	d.Store = opened
}

// restart closes the store, does something to its files, and opens it again.
func (d *directory) restart(meanwhile ...func(*directory)) {
	d.must(d.Close())
	for _, change := range meanwhile {
		change(d)
	}
	d.open()
}

func (d *directory) append(data events.Data) {
	e := events.Event{Seq: d.History.Position().Seq + 1, Time: time.Now(), Actor: "admin", Subject: "shop", Data: data}
	batch := journal.Batch{Position: d.History.Position(), Events: []events.Event{e}}
	line, err := batch.Extend(e)
	d.must(err)
	d.must(d.Journal.Write(d.t.Context(), batch.Batch, append(line, '\n')))
	batch.Lines = append(batch.Lines, line)
	batch.Batch++
	d.must(d.Committed(batch))
}

func (d *directory) write(name datadir.Name, text string) {
	d.must(os.WriteFile(d.Dir.Path(name), []byte(text), 0o600))
}

func loseWitness(d *directory) { d.must(os.Remove(d.Dir.Path(datadir.Witness))) }

func loseHistory(d *directory) { d.must(os.Remove(d.Dir.Path(datadir.History))) }

func loseStreams(d *directory) { d.config.Connect = streamtest.Serve(d.t) }

func loseLastBatch(d *directory) {
	js, err := d.config.JetStream()
	d.must(err)
	log, err := js.Stream(d.t.Context(), store.StreamName(wire.LogStream))
	d.must(err)
	first, err := log.GetMsg(d.t.Context(), 1)
	d.must(err)
	second, err := log.GetMsg(d.t.Context(), 2)
	d.must(err)
	loseStreams(d)
	shorter, err := store.OpenStreams(d.t.Context(), d.config)
	d.must(err)
	d.must(errors.Join(shorter.Journal.Write(d.t.Context(), 0, first.Data), shorter.Journal.Write(d.t.Context(), 1, second.Data), shorter.Close()))
}

func TestWhatFollowsFromTheLogIsMadeAgain(t *testing.T) {
	d := newDirectory(t)
	want := d.History.Position()
	d.restart(loseHistory, func(d *directory) { d.write(datadir.Witness, "garbled") })
	if got := d.History.Position(); got != want || d.Fault != nil {
		t.Errorf("the log ends at %+v instead of %+v, with the fault %v", got, want, d.Fault)
	}
}

func TestALogThatIsShorterThanItWasIsDamaged(t *testing.T) {
	for name, c := range map[string]struct {
		checkpoint bool
		losses     []func(*directory)
	}{
		"the witness misses a batch":    {false, []func(*directory){loseLastBatch}},
		"the witness misses the log":    {false, []func(*directory){loseStreams}},
		"the checkpoint misses a batch": {true, []func(*directory){loseLastBatch, loseWitness}},
		"the checkpoint misses the log": {true, []func(*directory){loseStreams, loseWitness}},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDirectory(t)
			if c.checkpoint {
				d.must(d.SaveCheckpoint(d.History.Position().Head))
			}
			d.restart(append(c.losses, loseHistory)...)
			d.wantDamage("it is missing")
			d.restart()
			d.wantDamage("it is missing")
		})
	}
}

func (d *directory) wantDamage(cause string) {
	d.t.Helper()
	if d.Fault == nil || d.Fault.Code != wire.StoreDamaged || !strings.Contains(d.Fault.Message, cause) {
		d.t.Fatalf("the fault is %v, and should say %q", d.Fault, cause)
	}
	if _, err := d.Signer(); err == nil {
		d.t.Error("a damaged store signs")
	}
	if (wire.Health{Problems: d.Problems()}).Outage() == nil {
		d.t.Error("a damaged store reports no outage")
	}
}

func TestAnotherLogsKeyIsAFaultUntilTheRightOneIsBack(t *testing.T) {
	d := newDirectory(t)
	right, err := d.SigningKey()
	d.must(err)
	other, _, err := audit.NewKey(events.NewID())
	d.must(err)
	d.restart(func(d *directory) { d.write(datadir.SigningKey, other) })
	d.wantDamage("not this log's key")
	d.restart(func(d *directory) { d.write(datadir.SigningKey, right) })
	if d.Fault != nil || d.config.Marked() != nil {
		t.Errorf("the fault is %v, and the mark %v", d.Fault, d.config.Marked())
	}
}

func TestInputsAreStoredOnceUnderANameThatTellsNothing(t *testing.T) {
	d := newDirectory(t)
	save := func(pin string) string {
		name, err := d.Private.SaveInputs(t.Context(), wire.Inputs{Passed: wire.Env{"PIN": pin}})
		d.must(err)
		return name
	}
	first := save("1234")
	if again, other := save("1234"), save("5678"); again != first || other == first {
		t.Errorf("after %s, the same inputs are named %s, and others %s", first, again, other)
	}
	d.restart()
	if save("1234") == first {
		t.Error("the name follows from the content")
	}
	if inputs, err := d.Private.Inputs(t.Context(), first); err != nil || inputs.Passed["PIN"] != "1234" {
		t.Errorf("read back %+v, %v", inputs, err)
	}
	if _, err := d.Private.Inputs(t.Context(), events.NewID()); !errors.Is(err, store.ErrGone) {
		t.Errorf("an unknown name gives %v", err)
	}
}
