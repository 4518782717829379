package history

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// conditions builds a WHERE clause. Users' text only ever goes into args.
type conditions struct {
	terms []string
	args  []any
}

func (c *conditions) add(term string, args ...any) {
	c.terms, c.args = append(c.terms, term), append(c.args, args...)
}

func (c *conditions) equal(column, value string) {
	if value != "" {
		c.add(column+" = ?", value)
	}
}

func addIn[T ~string](c *conditions, column string, values []T) {
	if len(values) > 0 {
		list, _ := json.Marshal(values) // Strings always encode.
		c.add(column+" IN (SELECT value FROM json_each(?))", string(list))
	}
}

func (c *conditions) where() string { return strings.Join(append([]string{"1"}, c.terms...), " AND ") }

// span returns the times, in microseconds, within which a filter looks.
func span(f wire.Filter) (from, to int64) {
	from, to = math.MinInt64, math.MaxInt64
	if !f.Since.IsZero() {
		from = f.Since.UnixMicro()
	}
	for _, end := range []time.Time{f.Until, f.At} {
		if !end.IsZero() {
			to = min(to, end.UnixMicro())
		}
	}
	return from, to
}

func before(f wire.Filter) int64 {
	if f.Before == 0 || f.Before > math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(f.Before)
}

func pageSize(f wire.Filter) int { return min(max(f.Limit, 1), wire.MaxPage) }

// pageBytes ends a page early, so that executions with very long arguments still fit in a message.
const pageBytes = 8 << 20

// Executions returns a page of the executions that match, of the given projects or of all.
// Its records are each a [StoredRecord]. With At, a page may be short although another follows.
func (h *History) Executions(ctx context.Context, f wire.Filter, projects []string) (page wire.HistoryPage, err error) {
	err = h.query(ctx, func(db *database) error {
		matches, err := h.matches(ctx, db, f, projects)
		if err != nil {
			return err
		}
		page = wire.HistoryPage{Records: []json.RawMessage{}}
		if len(matches) == pageSize(f) {
			page.Next = matches[len(matches)-1].seq
		}
		size, log := 0, h.reader()
		for _, m := range matches {
			if !f.At.IsZero() && m.changedAt > f.At.UnixMicro() {
				if m.record, m.status, err = asOf(ctx, log, m.location, f.At); err != nil {
					return err
				}
			}
			if len(f.Statuses) == 0 || slices.Contains(f.Statuses, m.status) {
				page.Records = append(page.Records, m.record)
			}
			size += len(m.record)
			if size > pageBytes {
				page.Next = m.seq
				break
			}
		}
		return nil
	})
	return page, err
}

// asOf folds an execution again, from only the events up to a time.
func asOf(ctx context.Context, log *logReader, l location, at time.Time) ([]byte, events.Status, error) {
	t, err := log.timeline(ctx, l)
	if err != nil {
		return nil, "", err
	}
	n := 1
	for n < len(t.Events) && !t.Events[n].Time.After(at) {
		n++
	}
	x, err := events.Fold(t.Events[:n])
	if err != nil {
		return nil, "", err
	}
	record, err := encodeRecord(x)
	return record, x.Status, err
}

type match struct {
	location
	seq       uint64
	changedAt int64
	record    []byte
}

// matches returns the next rows that could match. Only the status as of At is left to check.
func (h *History) matches(ctx context.Context, db *database, f wire.Filter, projects []string) (found []match, err error) {
	var sessions []wire.Session
	if f.Session != "" {
		if sessions, err = h.findSessions(ctx, db, f.Session, projects); err != nil {
			return nil, err
		}
	}
	var facets conditions
	addIn(&facets, "project", projects)
	facets.equal("project", f.Project)
	facets.equal("actor", f.Actor)
	facets.equal("task", f.Task)
	now := facets
	now.terms, now.args = slices.Clone(facets.terms), slices.Clone(facets.args)
	addIn(&now, "status", f.Statuses)

	found, err = db.search(ctx, f, sessions, now, math.MinInt64)
	if err != nil || f.At.IsZero() || !slices.ContainsFunc(f.Statuses, func(s events.Status) bool { return !s.Final() }) {
		return found, err
	}
	// An execution that has changed since At may have been open then.
	since, err := db.search(ctx, f, sessions, facets, f.At.UnixMicro())
	found = append(found, since...)
	slices.SortFunc(found, func(a, b match) int { return int(b.seq) - int(a.seq) })
	found = slices.CompactFunc(found, func(a, b match) bool { return a.seq == b.seq })
	return found[:min(len(found), pageSize(f))], err
}

func (db *database) search(ctx context.Context, f wire.Filter, sessions []wire.Session, facets conditions, changedAfter int64) (found []match, err error) {
	from, to := span(f)
	var low, high int64
	err = db.QueryRowContext(ctx, `SELECT coalesce(min(id), 0), coalesce(max(id), -1) FROM zones
		WHERE last_at >= ? AND first_at <= ? AND changed_at > ?`, from, to, changedAfter).Scan(&low, &high)
	if err != nil {
		return nil, err
	}
	var c conditions
	c.add("seq >= ? AND seq < ?", low*zoneSeqs, min((high+1)*zoneSeqs, before(f)))
	c.add("requested_at BETWEEN ? AND ?", from, to)
	if changedAfter > math.MinInt64 {
		c.add("changed_at > ?", changedAfter)
	}
	index := "NOT INDEXED"
	if len(facets.terms) > 0 {
		index = "INDEXED BY executions_facet"
		c.add("facet IN (SELECT id FROM facets WHERE "+facets.where()+")", facets.args...)
	}
	if len(sessions) > 0 {
		name, term, arg := inSessions(sessions)
		index = "INDEXED BY " + name
		c.add(term, arg)
	}
	rows, err := db.QueryContext(ctx, fmt.Sprintf(`SELECT e.seq, e.id, f.status, e.changed_at, e.batches, e.record
		FROM executions e CROSS JOIN facets f ON f.id = e.facet
		WHERE e.seq IN (SELECT seq FROM executions %s WHERE %s ORDER BY seq DESC LIMIT %d)
		ORDER BY e.seq DESC`, index, c.where(), pageSize(f)), c.args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var m match
		var batches []byte
		if rows.Scan(&m.seq, &m.id, &m.status, &m.changedAt, &batches, &m.record) != nil || json.Unmarshal(batches, &m.batches) != nil {
			return nil, errStale
		}
		found = append(found, m)
	}
	return found, rows.Err()
}

// Notices returns a page of the events that belong to no execution, about the given projects or all.
func (h *History) Notices(ctx context.Context, f wire.Filter, projects []string) (page wire.NoticePage, err error) {
	var c conditions
	from, to := span(f)
	c.add("at BETWEEN ? AND ?", from, to)
	addIn(&c, "subject", projects)
	c.equal("subject", f.Project)
	c.equal("actor", f.Actor)
	addIn(&c, "type", f.Types)
	end := min(before(f), int64(h.Position().Seq)+1)
	err = h.query(ctx, func(db *database) error {
		found, err := db.newestNotices(ctx, c, end, pageSize(f))
		page = wire.NoticePage{Lines: []json.RawMessage{}}
		size := 0
		for i, n := range found {
			page.Lines = append(page.Lines, n.line)
			size += len(n.line)
			if size > pageBytes || i+1 == pageSize(f) {
				page.Next = n.seq
				break
			}
		}
		return err
	})
	return page, err
}

// newestNotices returns up to limit of the notices before the event numbered end that match.
func (db *database) newestNotices(ctx context.Context, c conditions, end int64, limit int) (found []storedNotice, err error) {
	for ; end > 1 && len(found) < limit; end -= stepSeqs {
		args := slices.Concat(c.args, []any{end - stepSeqs, end, limit - len(found)})
		more, err := db.notices(ctx, c.where()+" AND seq >= ? AND seq < ? ORDER BY seq DESC LIMIT ?", args...)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

type storedNotice struct {
	seq  uint64
	line []byte
}

// notices returns the notices that match a condition. Their lines are copied into the file, since
// they lie far apart in the log, and each would cost JetStream the reading of a whole block.
func (db *database) notices(ctx context.Context, where string, args ...any) (found []storedNotice, err error) {
	rows, err := db.QueryContext(ctx, "SELECT seq, line FROM notices WHERE "+where, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var n storedNotice
		if rows.Scan(&n.seq, &n.line) != nil {
			return nil, errStale
		}
		found = append(found, n)
	}
	return found, rows.Err()
}
