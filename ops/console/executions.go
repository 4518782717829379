package console

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/segmentio/encoding/json"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/query"
)

type executionsPage struct {
	Query    url.Values
	Statuses []events.Status
	Filtered bool
	Problem  string // with the filter
	Records  []wire.Record
	Chart    *chart
	Pager    pager
}

func (v *visit) executions() error {
	p := executionsPage{Query: v.r.URL.Query(), Statuses: events.Statuses(), Filtered: v.linkWith() != v.base+"/"}
	filter, err := v.filter()
	if err != nil {
		p.Problem = err.Error()
		return v.show("executions", "Executions", p)
	}
	var next uint64
	p.Records, next, err = v.records(filter)
	if err != nil {
		return err
	}
	p.Pager = v.pager(filter, next)
	charted := p.Records
	if next > 0 {
		filter.Before, filter.Limit = next, chartRows-len(charted)
		older, _, err := v.records(filter)
		if err != nil {
			return err
		}
		charted = slices.Concat(charted, older)
	}
	p.Chart = newChart(charted, func(from, to time.Time) string {
		const layout = "2006-01-02T15:04:05"
		return v.linkWith("since", from.Format(layout), "until", to.Add(-time.Second).Format(layout))
	})
	return v.show("executions", "Executions", p)
}

// filter reads the URL's parameters, which are named as the flags of `runclerk history` are.
func (v *visit) filter() (f wire.Filter, err error) {
	get := func(name string) string { return strings.TrimSpace(v.r.URL.Query().Get(name)) }
	statuses := strings.FieldsFunc(strings.ToLower(get("status")), func(r rune) bool { return r == ',' || r == ' ' })
	typed := query.Query{Statuses: statuses, Task: get("task"), Actor: get("actor"), Project: get("project"), Since: get("since"), Until: get("until")}
	f, err = typed.Filter(time.Now())
	if err != nil {
		return f, err
	}
	before, err := v.number("before")
	f.Before, f.Limit = uint64(before), pageRows
	return f, err
}

// records returns one page of the history, and where the next begins.
func (v *visit) records(filter wire.Filter) (records []wire.Record, next uint64, err error) {
	page, err := call(v, wire.OpHistory, filter)
	records = make([]wire.Record, len(page.Records))
	for i := 0; i < len(records) && err == nil; i++ {
		err = json.Unmarshal(page.Records[i], &records[i])
	}
	return records, page.Next, err
}
