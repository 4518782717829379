package query

import (
	"reflect"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

func TestADayStartsSinceAndEndsTheOthers(t *testing.T) {
	today := time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)
	end := today.Add(24*time.Hour - time.Microsecond)
	got, err := Query{Statuses: []string{"failed"}, Task: "test", Since: "today", Until: "today", At: "today"}.Filter(today.Add(time.Hour))
	want := wire.Filter{Statuses: []events.Status{events.Failed}, Task: "test", Since: today, Until: end, At: end}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v: %v", got, err)
	}
}

func TestABadQueryIsRefused(t *testing.T) {
	for _, q := range []Query{{Statuses: []string{"failed", "broken"}}, {Since: "soon"}, {Until: "soon"}, {At: "soon"}} {
		if _, err := q.Filter(time.Now()); err == nil {
			t.Errorf("%+v was taken", q)
		}
	}
}
