package history

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// The table sessions has a row for each named session. Triggers keep its sums, so that those stay right however often
// an execution is written. An execution that names no session has none in its row, and costs nothing here.
const sessionSchema = `
CREATE TABLE sessions (
	id INTEGER PRIMARY KEY, name TEXT, actor TEXT, project TEXT, dir TEXT, remote INTEGER, client TEXT,
	first_at INTEGER, last_at INTEGER DEFAULT 0, last_seq INTEGER DEFAULT 0, commands INTEGER DEFAULT 0, failures INTEGER DEFAULT 0,
	UNIQUE (name, actor, project, dir, remote));
CREATE TRIGGER session_grows AFTER INSERT ON executions WHEN new.session IS NOT NULL BEGIN
	UPDATE sessions SET commands = commands + 1, failures = failures + new.failed,
		last_at = max(last_at, new.changed_at), last_seq = max(last_seq, new.seq) WHERE id = new.session;
END;
CREATE TRIGGER session_changes AFTER UPDATE ON executions WHEN new.session IS NOT NULL BEGIN
	UPDATE sessions SET failures = failures + new.failed - old.failed, last_at = max(last_at, new.changed_at) WHERE id = new.session;
END;
`

const sessionIndexes = `
CREATE INDEX IF NOT EXISTS executions_session ON executions (session, seq, facet, requested_at);
CREATE INDEX IF NOT EXISTS sessions_last ON sessions (last_at);
`

// A SessionKey tells one session from all others.
type SessionKey struct {
	Name, Actor, Project, Dir string
	Remote                    bool
}

// SessionOf returns the key of an execution's session.
func SessionOf(x events.Execution) SessionKey {
	return SessionKey{x.Session(), x.Actor, x.Requested.Project, x.Requested.Dir, x.Requested.Remote()}
}

// sessionIDs holds the rows of the sessions that one transaction has met.
type sessionIDs map[SessionKey]int64

// of returns the row of an execution's session, which it adds if need be, or null.
func (ids sessionIDs) of(ctx context.Context, tx *sql.Tx, x events.Execution) (sql.NullInt64, error) {
	if x.Requested.Session == "" {
		return sql.NullInt64{}, nil
	}
	key := SessionOf(x)
	id, known := ids[key]
	if !known {
		err := tx.QueryRowContext(ctx, `INSERT INTO sessions (name, actor, project, dir, remote, client, first_at) VALUES (?,?,?,?,?,?,?)
			ON CONFLICT DO UPDATE SET client = client RETURNING id`,
			key.Name, key.Actor, key.Project, key.Dir, key.Remote, x.Requested.Client, x.RequestedAt.UnixMicro()).Scan(&id)
		if err != nil {
			return sql.NullInt64{}, err
		}
		ids[key] = id
	}
	return sql.NullInt64{Int64: id, Valid: true}, nil
}

// failed reports whether a status counts as a failure of its session.
func failed(status events.Status) bool {
	return status.Final() && status != events.Succeeded && status != events.Cancelled
}

// sessions returns the named sessions that match a condition, the last active first.
func (db *database) sessions(ctx context.Context, c conditions, limit int) (found []wire.Session, err error) {
	rows, err := db.QueryContext(ctx, "SELECT name, actor, project, dir, remote, client, first_at, last_at, commands, failures FROM sessions WHERE "+
		c.where()+" ORDER BY last_at DESC LIMIT ?", slices.Concat(c.args, []any{limit})...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var s wire.Session
		var first, last int64
		if rows.Scan(&s.ID, &s.Actor, &s.Project, &s.Dir, &s.Remote, &s.Client, &first, &last, &s.Commands, &s.Failures) != nil {
			return nil, errStale
		}
		s.First, s.Last = time.UnixMicro(first).UTC(), time.UnixMicro(last).UTC()
		found = append(found, s)
	}
	return found, rows.Err()
}

// singles returns the executions that match a condition and name no session, each as a session.
func (h *History) singles(ctx context.Context, db *database, where string, args ...any) (found []wire.Session, err error) {
	// The + keeps SQLite from choosing the index of sessions, in which these may be most of the rows.
	locations, err := db.locate(ctx, "+e.session IS NULL AND "+where, args...)
	if err != nil {
		return nil, err
	}
	log := h.reader()
	for _, l := range locations {
		x, err := log.timeline(ctx, l)
		if err != nil {
			return nil, err
		}
		s := wire.Session{
			ID: x.ID, Client: x.Requested.Client, Actor: x.Actor, Project: x.Requested.Project, Dir: x.Requested.Dir, Remote: x.Requested.Remote(),
			First: x.RequestedAt, Last: cmp.Or(x.FinishedAt, x.StartedAt, x.RequestedAt), Commands: 1, Single: true,
		}
		if failed(x.Status) {
			s.Failures = 1
		}
		found = append(found, s)
	}
	return found, nil
}

// listedSingles is how many one-command sessions a list has. There may be thousands, which the history lists better.
const listedSingles = 3

// Sessions returns sessions of the given projects or of all, the last active first: up to limit of the named ones,
// any others that have one of the given names, and the newest few that are a single command.
func (h *History) Sessions(ctx context.Context, limit int, names, projects []string) (found []wire.Session, err error) {
	var scope, named conditions
	addIn(&scope, "project", projects)
	addIn(&named, "project", projects)
	addIn(&named, "name", names)
	err = h.query(ctx, func(db *database) (err error) {
		if found, err = db.sessions(ctx, scope, limit); err != nil {
			return err
		}
		var more []wire.Session
		if len(names) > 0 {
			if more, err = db.sessions(ctx, named, wire.MaxPage); err != nil {
				return err
			}
		}
		more = slices.DeleteFunc(more, func(s wire.Session) bool { return slices.Contains(found, s) })
		singles, err := h.singles(ctx, db, "e.seq IN (SELECT seq FROM executions WHERE session IS NULL ORDER BY seq DESC LIMIT ?) AND "+
			scope.where()+" ORDER BY e.seq DESC LIMIT ?", slices.Concat([]any{stepRows}, scope.args, []any{listedSingles})...)
		found = slices.Concat(found, more, singles)
		return err
	})
	slices.SortStableFunc(found, func(a, b wire.Session) int { return b.Last.Compare(a.Last) })
	return found, err
}

// FindSessions returns the sessions whose id a person means, in the given projects or in all. There are several
// if one name was used in several worktrees, or by several actors.
func (h *History) FindSessions(ctx context.Context, ref string, projects []string) (found []wire.Session, err error) {
	err = h.query(ctx, func(db *database) (err error) {
		found, err = h.findSessions(ctx, db, ref, projects)
		return err
	})
	return found, err
}

// findSessions tries ref as a name, as the start of one, and then as part of an execution's id.
func (h *History) findSessions(ctx context.Context, db *database, ref string, projects []string) ([]wire.Session, error) {
	var exact, starting conditions
	addIn(&exact, "project", projects)
	addIn(&starting, "project", projects)
	exact.add("name = ?", ref)
	starting.add("name >= ? AND name < ?", ref, ref+"\U0010FFFF")
	found, err := db.sessions(ctx, exact, wire.MaxPage)
	if err == nil && len(found) == 0 && ref != "" {
		found, err = db.sessions(ctx, starting, wire.MaxPage)
	}
	if err == nil && len(found) == 0 {
		found, err = h.findSingles(ctx, db, ref, projects)
	}
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, wire.Errorf(wire.NotFound, "there is no session %.140q: `runclerk sessions` lists the recent ones", ref)
	}
	if i := slices.IndexFunc(found, func(s wire.Session) bool { return s.ID != found[0].ID }); i >= 0 {
		return nil, wire.Errorf(wire.InvalidRequest, "%q could be the session %s or %s: give more of its id", ref, found[0].ID, found[i].ID)
	}
	return found, nil
}

func (h *History) findSingles(ctx context.Context, db *database, ref string, projects []string) ([]wire.Session, error) {
	candidates, err := db.candidates(ctx, strings.ToUpper(ref), projects)
	if err != nil || len(candidates) == 0 {
		return nil, err
	}
	var ids []string
	for _, l := range candidates {
		ids = append(ids, l.id)
	}
	var c conditions
	addIn(&c, "e.id", ids)
	return h.singles(ctx, db, c.where(), c.args...)
}

// inSessions returns the index and the condition that select the executions of the sessions of one id.
func inSessions(sessions []wire.Session) (index, term, arg string) {
	if sessions[0].Single {
		return "executions_id", "id = ?", sessions[0].ID
	}
	return "executions_session", "session IN (SELECT id FROM sessions WHERE name = ?)", sessions[0].ID
}
