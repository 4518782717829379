package events_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/events"
)

var noon = time.Date(2027, 1, 2, 12, 0, 0, 123000, time.UTC)

func TestEveryTypeSurvivesTheChain(t *testing.T) {
	var written, read events.Head
	for i, data := range []events.Data{
		&events.Opened{Log: "L", Format: 1, PublicKey: "key"}, &events.Sealed{Checkpoint: "a\nb\n"},
		&events.Trusted{Dir: "/p", Files: []events.File{{Path: "é <&>", Role: events.RoleData}}}, &events.Untrusted{},
		&events.Refused{Reason: "\x1b[2J\u2028\x00"}, &events.Requested{Args: []string{"two\nlines", ""}, Approval: &events.Approval{Expires: noon}},
		&events.Approved{}, &events.Started{Lane: 3}, &events.Cancelling{}, &events.Finished{ExitCode: new(0)}, &events.OutputRemoved{Before: 1 << 60},
		&events.Unknown{Name: "runclerk.later.added", RawMessage: []byte(`{"new":[1]}`)},
	} {
		want := events.Event{Seq: uint64(i + 1), Time: noon, Actor: "a", Subject: "s", Data: data}
		line, err := written.Extend(want)
		if err != nil || bytes.ContainsAny(line, "\r\n") {
			t.Fatalf("%s: %v", line, err)
		}
		env, _ := events.ParseEnvelope(line)
		got, err := events.Parse(line)
		err = errors.Join(err, read.Follow(env, events.Hash(line)))
		if err != nil || read != written || !cmp.Equal(want, got) {
			t.Fatalf("%s: %v\n%s", line, err, cmp.Diff(want, got))
		}
	}
}

func TestFieldsOfALaterVersionAreIgnored(t *testing.T) {
	e, err := events.Parse([]byte(`{"type":"runclerk.execution.started","seq":4,"later":1,"data":{"worker":"w","gpu":{}}}`))
	if err != nil || e.Data.(*events.Started).Worker != "w" {
		t.Errorf("got %+v, %v", e, err)
	}
}

func TestWhatCannotBeStoredMovesNoHead(t *testing.T) {
	var head events.Head
	for _, e := range []events.Event{{Seq: 2, Data: &events.Approved{}}, {Seq: 1, Data: &events.Refused{Reason: strings.Repeat("x", events.MaxLineBytes)}}} {
		if _, err := head.Extend(e); err == nil || head != (events.Head{}) {
			t.Errorf("event %d moved the head to %v", e.Seq, head)
		}
	}
}

// Every sequence of up to six steps is tried.
func TestTheFoldAcceptsOnlyALifeThatCanHappen(t *testing.T) {
	steps := map[rune]events.Data{
		'r': &events.Requested{}, 'w': &events.Requested{Approval: &events.Approval{}}, 'a': &events.Approved{}, 's': &events.Started{},
		'c': &events.Cancelling{}, 'f': &events.Finished{Status: events.Lost}, 'x': &events.Finished{Status: events.Queued},
	}
	var accepted []string
	var explore func(x events.Execution, life string)
	explore = func(x events.Execution, life string) {
		same := x
		if err := same.Apply(events.Event{Data: &events.Unknown{Name: "later"}}); err != nil || same != x {
			t.Errorf("an unknown event changed %q: %v", life, err)
		}
		for letter, data := range steps {
			if next := x; next.Apply(events.Event{Data: data}) != nil {
				if next != x {
					t.Errorf("%q was refused, yet it changed the execution", life+string(letter))
				}
			} else {
				accepted = append(accepted, life+string(letter))
				if len(life) < 5 {
					explore(next, life+string(letter))
				}
			}
		}
	}
	explore(events.Execution{}, "")
	slices.Sort(accepted)
	want := "r rf rs rsc rscc rsccc rscccc rscccf rsccf rscf rsf w wa waf was wasc wascc wasccc wasccf wascf wasf wf"
	if got := strings.Join(accepted, " "); got != want {
		t.Errorf("accepted: %s", got)
	}
}
