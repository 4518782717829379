package query

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events/lazy"
)

var spelledAge = lazy.Regexp(`^(\d{1,4}) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)$`)

const toTheSecond = "2006-01-02T15:04:05"

// parseTime reads a time as people type it, and returns the first and last moment that it means.
// Both are zero for the empty text.
func parseTime(text string, now time.Time) (first, last time.Time, err error) {
	word := strings.ToLower(strings.TrimSpace(text))
	age := strings.TrimSuffix(word, " ago")
	today := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location())
	day := func(start time.Time) (time.Time, time.Time, error) {
		return start, start.AddDate(0, 0, 1).Add(-time.Microsecond), nil
	}
	switch word {
	case "":
		return first, last, nil
	case "now":
		return now, now, nil
	case "today":
		return day(today)
	case "yesterday":
		return day(today.AddDate(0, 0, -1))
	}
	for back := 1; back <= 7; back++ {
		if past := today.AddDate(0, 0, -back); strings.EqualFold(past.Weekday().String(), strings.TrimPrefix(word, "last ")) {
			return day(past)
		}
	}
	if d, err := time.ParseDuration(age); err == nil {
		return now.Add(-d.Abs()), now.Add(-d.Abs()), nil
	}
	if m := spelledAge().FindStringSubmatch(age); m != nil {
		n, _ := strconv.Atoi(m[1]) // The pattern admits only a small number.
		unit := m[2][0]
		then := now.AddDate(0, 0, -n*map[byte]int{'d': 1, 'w': 7}[unit]).
			Add(-time.Duration(n) * map[byte]time.Duration{'s': time.Second, 'm': time.Minute, 'h': time.Hour}[unit])
		return then, then, nil
	}
	if start, err := time.ParseInLocation(time.DateOnly, word, now.Location()); err == nil {
		return day(start)
	}
	stamp := strings.Replace(strings.ToUpper(word), " ", "T", 1)
	for _, candidate := range []string{stamp, now.Format(time.DateOnly) + "T" + stamp} {
		for _, layout := range []string{time.RFC3339, toTheSecond, "2006-01-02T15:04"} {
			if t, err := time.ParseInLocation(layout, candidate, now.Location()); err == nil {
				if layout == toTheSecond && t.Nanosecond() == 0 { // Tables show whole seconds, so cover all of this one.
					return t, t.Add(time.Second - time.Microsecond), nil
				}
				return t, t, nil
			}
		}
	}
	return first, last, fmt.Errorf(`%q is not a time: write one such as 2h, 3d, yesterday, tuesday, 2027-01-02, "2027-01-02 14:30" or 2027-01-02T14:30:00Z`, text)
}
