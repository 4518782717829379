package history_test

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/history"
)

func TestSessionsSumUpTheirExecutionsHoweverOftenThoseAreWritten(t *testing.T) {
	p := newPast(t, 60)
	type sums struct{ commands, failures int }
	want, got := map[history.SessionKey]sums{}, map[history.SessionKey]sums{}
	var failures []string // of the session ab in /api, newest first
	for _, timeline := range slices.Backward(p.timelines) {
		x, err := events.Fold(timeline)
		must(t, err)
		if x.Requested.Session == "" {
			continue
		}
		sum := want[history.SessionOf(x)]
		sum.commands++
		if x.Status == events.Failed {
			sum.failures++
		}
		want[history.SessionOf(x)] = sum
		if x.Status == events.Failed && x.Session() == "ab" && x.Requested.Project == "/api" {
			failures = append(failures, x.ID)
		}
	}
	sessions, err := p.Sessions(t.Context(), 1, sessionNames, nil)
	must(t, err)
	for _, s := range sessions {
		if !s.Single {
			got[history.SessionKey{Name: s.ID, Actor: s.Actor, Project: s.Project}] = sums{s.Commands, s.Failures}
		}
	}
	if !maps.Equal(got, want) || len(sessions) != len(want)+3 {
		t.Errorf("%d sessions have\n%v\ninstead of\n%v", len(sessions), got, want)
	}

	var listed []string
	for f := (wire.Filter{Session: "ab", Statuses: []events.Status{events.Failed}, Limit: 2}); ; {
		page, err := p.Executions(t.Context(), f, []string{"/api"})
		must(t, err)
		for _, line := range page.Records {
			var record wire.Record
			must(t, json.Unmarshal(line, &record))
			listed = append(listed, record.ID)
		}
		f.Before = page.Next
		if page.Next == 0 {
			break
		}
	}
	if len(failures) == 0 || !slices.Equal(listed, failures) {
		t.Errorf("the session's failures are %v instead of %v", listed, failures)
	}
}

func TestASessionIsFoundByItsNameOrAUniqueStart(t *testing.T) {
	p := newPast(t, 20)
	for ref, want := range map[string]string{"ab": "ab", "abc": "abc", "%": "%é"} {
		found, err := p.FindSessions(t.Context(), ref, nil)
		if err != nil || found[0].ID != want {
			t.Errorf("%q means %v: %v", ref, found, err)
		}
	}
	for ref, want := range map[string]wire.Code{"a": wire.InvalidRequest, "_": wire.NotFound, "": wire.NotFound} {
		if _, err := p.FindSessions(t.Context(), ref, nil); !wire.Is(err, want) {
			t.Errorf("%q gives %v", ref, err)
		}
	}
	if _, err := p.FindSessions(t.Context(), "ab", []string{"/other"}); !wire.Is(err, wire.NotFound) {
		t.Errorf("another project's token gets %v", err)
	}
}
