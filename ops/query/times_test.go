package query

import (
	"strings"
	"testing"
	"time"
)

func TestTimesAreReadAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2027, 1, 2, 15, 0, 0, 0, time.FixedZone("", 3600)) // a Saturday
	for text, want := range map[string]string{
		"now": "01-02 15:00:00", "2h": "01-02 13:00:00", "1h30m": "01-02 13:30:00", " 2 Hours ago ": "01-02 13:00:00", "90 min": "01-02 13:30:00",
		"3d": "12-30 15:00:00", "1 week ago": "12-26 15:00:00", "9:30": "01-02 09:30:00", "2027-01-01 14:30": "01-01 14:30:00",
		"2027-01-01T14:30:00Z": "01-01 15:30:00", "2027-01-01t14:30:00.5-01:00": "01-01 16:30:00.5",
		"2027-01-01 14:30:05": "01-01 14:30:05 to 14:30:05.999999", "today": "01-02 00:00:00 to 23:59:59.999999",
		"yesterday": "01-01 00:00:00 to 23:59:59.999999", "Last Tuesday": "12-29 00:00:00 to 23:59:59.999999",
		"saturday": "12-26 00:00:00 to 23:59:59.999999", "2026-12-24": "12-24 00:00:00 to 23:59:59.999999",
	} {
		first, last, err := parseTime(text, now)
		got := first.In(now.Location()).Format("01-02 15:04:05.999999")
		if !last.Equal(first) {
			got += last.Format(" to 15:04:05.999999")
		}
		if got != want || err != nil {
			t.Errorf("%q is %s, and should be %s: %v", text, got, want, err)
		}
	}
	for _, text := range []string{"soon", "5", "2027-02-30", "25:00", "01/02/2027", "3 months", "99999999999h"} {
		if _, _, err := parseTime(text, now); err == nil || !strings.Contains(err.Error(), "2027-01-02") {
			t.Errorf("%q: %v", text, err)
		}
	}
}
