package history_test

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"pgregory.net/rapid"

	"github.com/runclerk/runclerk/e2e/fixture/streamtest"
	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/history"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
)

// The seed makes a run repeatable. Another can be given with -rapid.seed.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

var (
	epoch    = time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)
	actors   = []string{"a", "b", "o'c"}
	projects = []string{"/shop", "/api"}
	tasks    = []string{"test", "lint", "%"}
	// sessionNames has one name that starts another, and none for a session of one command.
	sessionNames = []string{"ab", "abc", "%é", ""}
)

// A past is a log with a history that followed it live. Its clock sometimes steps back.
type past struct {
	*testing.T
	*history.History
	js        jetstream.JetStream
	journal   *journal.Journal
	path      string
	now       time.Time
	timelines [][]events.Event // oldest first
	notices   []events.Event
}

func must(t interface{ Fatal(...any) }, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func newPast(t *testing.T, batches int) *past {
	t.Parallel()
	p := &past{T: t, js: streamtest.Start(t), path: filepath.Join(t.TempDir(), "a ?#é.db"), now: epoch}
	var err error
	p.journal, err = journal.Open(t.Context(), p.js, 1)
	must(t, err)
	p.open()
	t.Cleanup(func() { p.Close() })
	p.commit(events.Event{Data: &events.Opened{Log: "L"}, Time: epoch})
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	var open []int
	for range batches {
		var list []events.Event
		for range 10 {
			p.now = p.now.Add(time.Duration(random.IntN(12)-2) * time.Second)
			e := events.Event{Seq: p.Position().Seq + uint64(len(list)) + 1, Time: p.now, Actor: pick(actors), Subject: pick(projects)}
			if n := random.IntN(10); n == 0 {
				e.Data = []events.Data{&events.Refused{}, &events.Trusted{}, &events.Unknown{Name: "later", RawMessage: []byte("{}")}}[random.IntN(3)]
				p.notices = append(p.notices, e)
			} else if n < 4 || len(open) == 0 {
				req := &events.Requested{Project: e.Subject, Task: pick(tasks), Key: fmt.Sprint(len(p.timelines)), Approval: []*events.Approval{nil, {}}[n%2]}
				req.Session = sessionNames[len(p.timelines)%len(sessionNames)]
				e.Subject, e.Data = events.NewID(), req
				open, p.timelines = append(open, len(p.timelines)), append(p.timelines, []events.Event{e})
			} else {
				i := random.IntN(len(open))
				x, _ := events.Fold(p.timelines[open[i]])
				e.Subject, e.Data = x.ID, map[events.Status]events.Data{
					events.AwaitingApproval: &events.Approved{}, events.Queued: &events.Started{},
					events.Running: &events.Finished{Status: []events.Status{events.Succeeded, events.Failed}[n%2]},
				}[x.Status]
				p.timelines[open[i]] = append(p.timelines[open[i]], e)
				if x.Status == events.Running {
					open = slices.Delete(open, i, i+1)
				}
			}
			list = append(list, e)
		}
		p.commit(list...)
		if random.IntN(8) == 0 {
			_, err := p.Resolve(t.Context(), "last", nil) // A query writes what is pending.
			must(t, err)
		}
	}
	return p
}

func (p *past) open() {
	state, err := p.journal.State(p.Context())
	must(p, err)
	p.History, err = history.Open(p.Context(), p.path, p.journal, state.Last, func(uint64, uint64) {})
	must(p, err)
}

func (p *past) commit(list ...events.Event) {
	batch := journal.Batch{Position: p.Position()}
	for _, e := range list {
		e.Seq = batch.Seq + 1
		line, err := batch.Extend(e)
		must(p, err)
		batch.Events, batch.Lines = append(batch.Events, e), append(batch.Lines, line)
	}
	must(p, p.journal.Write(p.Context(), batch.Batch, append(bytes.Join(batch.Lines, []byte("\n")), '\n')))
	batch.Batch++
	must(p, p.Apply(batch))
}

func within(f wire.Filter, at time.Time) bool {
	return !at.Before(f.Since) && (f.Until.IsZero() || !at.After(f.Until)) && (f.At.IsZero() || !at.After(f.At))
}

func allows[T comparable](value T, only ...T) bool {
	var none T
	return len(only) == 0 || only[0] == none || slices.Contains(only, value)
}

// compare pages through a filter's answer, and checks it against folding every execution.
func (p *past) compare(t interface{ Fatal(...any) }, f wire.Filter, scope []string) {
	var want, got []string
	for _, timeline := range slices.Backward(p.timelines) {
		if late := slices.IndexFunc(timeline, func(e events.Event) bool { return !f.At.IsZero() && e.Time.After(f.At) }); late > 0 {
			timeline = timeline[:late]
		}
		x, _ := events.Fold(timeline)
		if within(f, x.RequestedAt) && allows(x.Status, f.Statuses...) && allows(x.Actor, f.Actor) &&
			allows(x.Requested.Task, f.Task) && allows(x.Requested.Project, f.Project) && allows(x.Requested.Project, scope...) {
			record, _ := json.Marshal(wire.Summarize(x))
			want = append(want, string(record))
		}
	}
	for more := true; more; more = f.Before != 0 {
		page, err := p.Executions(p.Context(), f, scope)
		must(t, err)
		for _, record := range page.Records {
			got = append(got, string(record))
		}
		f.Before = page.Next
	}
	if !slices.Equal(got, want) {
		t.Fatal(fmt.Sprintf("%+v: got %d records, which are not the %d wanted", f, len(got), len(want)))
	}
}

func TestFiltersAgreeWithReadingTheWholeLog(t *testing.T) {
	p := newPast(t, 450) // three zones
	moment := rapid.OneOf(rapid.Just(time.Time{}), rapid.Map(rapid.Uint64(), func(n uint64) time.Time {
		return epoch.Add(time.Duration(n*2654435761%uint64(p.now.Sub(epoch).Seconds())) * time.Second)
	}))
	maybe := func(values []string) *rapid.Generator[string] {
		return rapid.SampledFrom(append([]string{"", ""}, values...))
	}
	rapid.Check(t, func(t *rapid.T) {
		f := wire.Filter{
			Statuses: rapid.SliceOfN(rapid.SampledFrom(events.Statuses()[:6]), 0, 2).Draw(t, "statuses"),
			Task:     maybe(tasks).Draw(t, "task"), Actor: maybe(actors).Draw(t, "actor"), Project: maybe(projects).Draw(t, "project"),
			Since: moment.Draw(t, "since"), Until: moment.Draw(t, "until"), At: moment.Draw(t, "at"), Limit: rapid.IntRange(20, 400).Draw(t, "limit"),
			Types: rapid.SampledFrom([][]events.Type{nil, {events.TypeRefused}, {events.TypeTrusted, "later"}}).Draw(t, "types"),
		}
		scope := rapid.SampledFrom([][]string{nil, projects[:1], projects}).Draw(t, "scope")
		p.compare(t, f, scope)

		var want, got []uint64
		for _, e := range slices.Backward(p.notices) {
			if within(f, e.Time) && allows(e.Data.Type(), f.Types...) && allows(e.Actor, f.Actor) && allows(e.Subject, f.Project) && allows(e.Subject, scope...) {
				want = append(want, e.Seq)
			}
		}
		for more := true; more; more = f.Before != 0 {
			page, err := p.Notices(p.Context(), f, scope)
			must(t, err)
			for _, line := range page.Lines {
				if e, _ := events.Parse(line); e.Seq > 1 {
					got = append(got, e.Seq)
				}
			}
			f.Before = page.Next
		}
		if !slices.Equal(got, want) {
			t.Fatalf("notices: got %v, want %v", got, want)
		}
	})
}

func TestAnyUniqueStartOrEndOfAnIDResolves(t *testing.T) {
	p := newPast(t, 30)
	last := p.timelines[len(p.timelines)-1][0]
	if id, err := p.Resolve(t.Context(), "last", nil); id != last.Subject {
		t.Errorf("last is %s: %v", id, err)
	}
	for _, id := range []string{p.timelines[0][0].Subject, last.Subject} {
		for n := 1; n <= len(id); n++ {
			for _, part := range []string{id[:n], id[len(id)-n:]} {
				ambiguous := slices.ContainsFunc(p.timelines, func(other []events.Event) bool {
					return other[0].Subject != id && (strings.HasPrefix(other[0].Subject, part) || strings.HasSuffix(other[0].Subject, part))
				})
				got, err := p.Resolve(t.Context(), strings.ToLower(part), nil)
				if ambiguous && !wire.Is(err, wire.InvalidRequest) || !ambiguous && got != id {
					t.Errorf("%s of %s: %s, %v", part, id, got, err)
				}
			}
		}
	}
	for ref, scope := range map[string][]string{"": nil, "*": nil, "UUUU": nil, "last": {"/other"}, last.Subject[10:]: {"/other"}} {
		if id, err := p.Resolve(t.Context(), ref, scope); !wire.Is(err, wire.NotFound) {
			t.Errorf("%q: %s, %v", ref, id, err)
		}
	}
}

// Each search here passes over more than one statement reads.
func TestASearchReachesWhatLiesBehindManyThatItMustNotSee(t *testing.T) {
	p := newPast(t, 0)
	own := events.Event{Time: epoch, Subject: "7ZZZZZZZZZZZZZZZZZZZZZZZZZ", Data: &events.Requested{Project: "/own"}}
	p.commit(own, events.Event{Time: epoch, Subject: "/own", Data: &events.Refused{}})
	for i := range 2500 {
		p.commit(events.Event{Time: epoch, Subject: fmt.Sprintf("7%024dZ", i), Data: &events.Requested{Project: "/other"}})
	}
	for range 66 {
		p.commit(slices.Repeat([]events.Event{{Time: epoch, Subject: "/other", Data: &events.Refused{}}}, 1000)...)
	}
	for _, ref := range []string{"7", "Z", "last"} {
		if id, err := p.Resolve(t.Context(), ref, []string{"/own"}); id != own.Subject {
			t.Errorf("%q: %s, %v", ref, id, err)
		}
	}
	if page, err := p.Notices(t.Context(), wire.Filter{Limit: 5}, []string{"/own"}); len(page.Lines) != 1 || page.Next != 0 {
		t.Errorf("got %+v, %v", page, err)
	}
}

func TestAnIdempotencyKeyBelongsToOneActorAndProject(t *testing.T) {
	p := newPast(t, 5)
	x, _ := events.Fold(p.timelines[3])
	for who, want := range map[[2]string]string{{x.Actor, x.Requested.Project}: x.ID, {"other", x.Requested.Project}: "", {x.Actor, "/other"}: ""} {
		if got, err := p.ByKey(t.Context(), who[0], who[1], "3"); got.ID != want || err != nil {
			t.Errorf("%v: %s, %v", who, got.ID, err)
		}
	}
}

func TestADamagedFileIsRebuilt(t *testing.T) {
	p := newPast(t, 20)
	want, err := p.Standing(t.Context())
	must(t, err)
	for _, damage := range []string{
		`UPDATE executions SET record = CAST(replace(record, 'test', 'best') AS BLOB)`,
		`UPDATE facets SET status = 'runnjng' WHERE status = 'running'`,
		`UPDATE notices SET type = 'runclerk.command.refused' WHERE seq > 1`,
		`UPDATE executions SET key = 'x' || key`, `DELETE FROM executions WHERE key = '1'`,
		`UPDATE executions SET batches = '[1]'`, `DELETE FROM summary`, `DROP TABLE zones`, `PRAGMA user_version = 999`,
	} {
		must(t, p.Close())
		plain := filepath.Join(t.TempDir(), "plain.db")
		must(t, os.Rename(p.path, plain))
		db, err := sql.Open("sqlite", plain)
		must(t, err)
		_, err = db.ExecContext(t.Context(), damage)
		must(t, err)
		must(t, db.Close())
		must(t, os.Rename(plain, p.path))
		p.open()
		p.checkDecisions(damage, len(want))
	}
}

func TestARebuildThatMeetsDamageStopsTheHistory(t *testing.T) {
	p := newPast(t, 5)
	must(t, p.js.DeleteStream(t.Context(), "LOG"))
	_, err := journal.Open(t.Context(), p.js, 1)
	must(t, err)
	rebuildErr := p.Rebuild(t.Context())
	_, keyErr := p.ByKey(t.Context(), "a", "/shop", "0")
	for _, err := range []error{rebuildErr, keyErr, p.History.Run(t.Context())} {
		if !wire.Is(err, wire.StoreDamaged) {
			t.Errorf("got %v", err)
		}
	}
}
