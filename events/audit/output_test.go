package audit_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/audit"
	"github.com/runclerk/runclerk/events/frame"
)

func TestOutputIsJudged(t *testing.T) {
	id := events.NewID()
	intact, removed, missing := audit.OutputReport{Intact: 1}, audit.OutputReport{Removed: 1}, audit.OutputReport{Missing: []string{id}}
	// The execution wrote "abc" as frames 1 to 3. A dash is a frame that is gone.
	for _, c := range []struct {
		stored        string
		removedBefore uint64
		want          audit.OutputReport
	}{
		{"abc", 0, intact}, {"aXc", 0, audit.OutputReport{Altered: []string{id}}},
		{"---", 4, removed}, {"-bc", 2, removed}, {"a-c", 3, removed},
		{"---", 0, missing}, {"---", 3, missing}, {"-bc", 0, missing}, {"a-c", 2, missing}, {"ab-", 0, missing}, {"-b-", 2, missing},
	} {
		next := 0
		check := audit.OutputCheck{Next: func() (uint64, []byte, bool, error) {
			for next < len(c.stored) {
				next++
				if c.stored[next-1] != '-' {
					return uint64(next), frame.New(nil, id, [2]int64{int64(next - 1)}).Append(0, time.Now(), []byte{c.stored[next-1]}), true, nil
				}
			}
			return 0, nil, false, nil
		}}
		end := &events.Finished{Stdout: events.Stream{Bytes: 3, SHA256: events.Hash([]byte("abc"))}, LastFrame: 3}
		for _, data := range []events.Data{&events.Started{}, end, &events.OutputRemoved{Before: c.removedBefore}} {
			encoded, _ := events.Encode(data)
			if err := check.Add(events.Envelope{Type: data.Type(), Subject: id, Data: encoded}); err != nil {
				t.Fatal(err)
			}
		}
		if got := check.Report(); !cmp.Equal(got, c.want) {
			t.Errorf("%s, removed before %d: %+v", c.stored, c.removedBefore, got)
		}
	}
}
