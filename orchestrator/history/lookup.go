package history

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/oklog/ulid/v2"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/store/journal"
)

const isOpen = `e.facet IN (SELECT id FROM facets WHERE status IN ('awaiting_approval', 'queued', 'running'))`

// A location says where an execution's events are, and what they should fold to.
type location struct {
	id      string
	status  events.Status
	batches []uint64
}

// locate returns the executions that match a condition on e (executions) and f (facets).
func (db *database) locate(ctx context.Context, where string, args ...any) (found []location, err error) {
	rows, err := db.QueryContext(ctx, "SELECT e.id, f.status, e.batches FROM executions e CROSS JOIN facets f ON f.id = e.facet WHERE "+where, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var l location
		var batches []byte
		if err := rows.Scan(&l.id, &l.status, &batches); err != nil || json.Unmarshal(batches, &l.batches) != nil {
			return nil, errStale
		}
		found = append(found, l)
	}
	return found, rows.Err()
}

// A Timeline is an execution with its events, decoded and as stored.
type Timeline struct {
	events.Execution
	Events []events.Event
	Lines  []json.RawMessage
}

// A logReader fetches events from the log. It keeps the batches that it read lately, since
// neighbouring executions share them.
type logReader struct {
	journal *journal.Journal
	batches map[uint64][]storedEvent
}

type storedEvent struct {
	events.Envelope
	line []byte
}

func (h *History) reader() *logReader { return &logReader{h.journal, map[uint64][]storedEvent{}} }

func (r *logReader) batch(ctx context.Context, n uint64) ([]storedEvent, error) {
	if stored, ok := r.batches[n]; ok {
		return stored, nil
	}
	lines, err := r.journal.Batch(ctx, n)
	if err != nil {
		return nil, err
	}
	stored := make([]storedEvent, len(lines))
	for i, line := range lines {
		if stored[i].Envelope, err = events.ParseEnvelope(line); err != nil {
			return nil, fmt.Errorf("%w: %w", errStale, err)
		}
		stored[i].line = line
	}
	if len(r.batches) >= 16 {
		clear(r.batches)
	}
	r.batches[n] = stored
	return stored, nil
}

func (r *logReader) timeline(ctx context.Context, l location) (t Timeline, err error) {
	for _, n := range l.batches {
		batch, err := r.batch(ctx, n)
		if err != nil {
			return t, err
		}
		for _, stored := range batch {
			if stored.Subject != l.id {
				continue
			}
			e, err := stored.Event()
			if err != nil {
				return t, fmt.Errorf("%w: %w", errStale, err)
			}
			t.Events, t.Lines = append(t.Events, e), append(t.Lines, stored.line)
		}
	}
	t.Execution, err = events.Fold(t.Events)
	if err != nil || t.Status != l.status {
		return t, fmt.Errorf("%w, about execution %s", errStale, l.id)
	}
	return t, nil
}

// Get returns the execution with exactly this id. Its status is empty if there is none.
// For a new id and for a recent execution, it reads only memory.
func (h *History) Get(ctx context.Context, id string) (events.Execution, error) {
	h.mu.Lock()
	var x events.Execution
	if entry := h.fold.entries[id]; entry != nil {
		x = entry.Execution
	}
	settled := x.Status != "" || id > h.lastID
	h.mu.Unlock()
	if settled {
		return x, nil
	}
	t, err := h.one(ctx, h.use, "e.id = ?", id)
	return t.Execution, err
}

// Timeline returns the events of the execution with exactly this id.
func (h *History) Timeline(ctx context.Context, id string) (Timeline, error) {
	return h.one(ctx, h.query, "e.id = ?", id)
}

// ByKey returns the execution that an actor started in a project under an idempotency key.
// Its status is empty if there is none.
func (h *History) ByKey(ctx context.Context, actor, project, key string) (events.Execution, error) {
	t, err := h.one(ctx, h.query, "e.key = ? AND f.actor = ? AND f.project = ?", key, actor, project)
	return t.Execution, err
}

func (h *History) one(ctx context.Context, access func(context.Context, func(*database) error) error, where string, args ...any) (t Timeline, err error) {
	err = access(ctx, func(db *database) error {
		found, err := db.locate(ctx, where, args...)
		if err == nil && len(found) > 0 {
			t, err = h.reader().timeline(ctx, found[0])
		}
		return err
	})
	return t, err
}

var idPart = lazy.Regexp(`^[0-9A-Z]{1,26}$`)

// Resolve returns the id that a person means by "last", or by the start or the end of one.
// It considers only the given projects, or all if there are none.
func (h *History) Resolve(ctx context.Context, ref string, projects []string) (string, error) {
	part := strings.ToUpper(ref)
	if len(part) == ulid.EncodedSize {
		return part, nil
	}
	var found []location
	err := h.query(ctx, func(db *database) (err error) {
		found, err = db.candidates(ctx, part, projects)
		return err
	})
	slices.SortFunc(found, func(a, b location) int { return cmp.Compare(a.id, b.id) })
	found = slices.CompactFunc(found, func(a, b location) bool { return a.id == b.id })
	switch {
	case err != nil:
		return "", err
	case len(found) == 0:
		return "", NotFound(ref)
	case len(found) > 1:
		return "", wire.Errorf(wire.InvalidRequest, "%q could be %s or %s: give more of the id; its end differs most", ref, found[0].id, found[1].id)
	}
	return found[0].id, nil
}

// candidates returns enough of the executions that part could mean to tell whether there is just one.
func (db *database) candidates(ctx context.Context, part string, projects []string) ([]location, error) {
	var scope conditions
	addIn(&scope, "project", projects)
	if part == "LAST" {
		return db.locate(ctx, "e.seq = (SELECT max(seq) FROM latest WHERE "+scope.where()+")", scope.args...)
	}
	if !idPart().MatchString(part) {
		return nil, nil
	}
	byStart, err := db.startingWith(ctx, "id", part, scope)
	if err != nil {
		return nil, err
	}
	scope.add("e.id GLOB ?", "*"+part)
	byEnd, err := db.startingWith(ctx, "suffix", suffixOf(part), scope)
	return append(byStart, byEnd...), err
}

// startingWith returns the executions that match a condition, and whose indexed column has a prefix.
// It stops once it has two. Most of them may fail the condition, so it reads them a step at a time.
func (db *database) startingWith(ctx context.Context, column, prefix string, c conditions) (found []location, err error) {
	end := prefix + "~" // It sorts after every character of an id, and "!" before.
	for from := prefix; from < end && len(found) < 2; {
		var to string
		err := db.QueryRowContext(ctx, fmt.Sprintf("SELECT coalesce((SELECT %[1]s FROM executions WHERE %[1]s BETWEEN ?1 AND ?2 ORDER BY %[1]s LIMIT 1 OFFSET ?3), ?2)", column),
			from, end, stepRows).Scan(&to)
		if err != nil {
			return nil, err
		}
		more, err := db.locate(ctx, "e."+column+" BETWEEN ? AND ? AND "+c.where()+" LIMIT 2", append([]any{from, to}, c.args...)...)
		if err != nil {
			return nil, err
		}
		found, from = append(found, more...), to+"!"
	}
	return found, nil
}

// NotFound returns the error for an id that matches no execution.
func NotFound(ref string) error {
	return wire.Errorf(wire.NotFound, "there is no execution %.40q: `runclerk history`, or the logs tool with no id, lists the recent ones", ref)
}

// Standing returns, in order, the events that later decisions depend on: those of the open executions, and every notice
// except refusals and seals. Call it before any batch is applied.
func (h *History) Standing(ctx context.Context) (standing []events.Event, err error) {
	err = h.query(ctx, func(db *database) error {
		summary, err := db.summary(ctx)
		if err != nil {
			return err
		}
		var c conditions
		addIn(&c, "type", transient)
		notices, err := db.notices(ctx, `type IN (SELECT DISTINCT type FROM notices WHERE NOT (`+c.where()+`))`, c.args...)
		if err != nil {
			return err
		} else if len(notices) != summary.Standing {
			return errStale
		}
		standing = nil
		for _, n := range notices {
			e, err := events.Parse(n.line)
			if err != nil {
				return err
			}
			standing = append(standing, e)
		}
		log := h.reader()
		open, err := db.locate(ctx, isOpen)
		for _, l := range open {
			t, err := log.timeline(ctx, l)
			if err != nil {
				return err
			}
			standing = append(standing, t.Events...)
		}
		return err
	})
	slices.SortFunc(standing, func(a, b events.Event) int { return cmp.Compare(a.Seq, b.Seq) })
	return standing, err
}
