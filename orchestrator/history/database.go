package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/segmentio/encoding/json"
	_ "modernc.org/sqlite" // the driver

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/history/checkedfs"
)

// schemaVersion changes with the schema or with the shape of a stored record. There are no
// migrations: a file of any other version is rebuilt.
const schemaVersion = 6

// Filters combine freely, and an index for each combination would slow every write. So each combination of project,
// actor, task and status is a row in facets, and a single index on the facet serves every filter. Times cannot be
// indexed in log order, since clocks step back. Instead, each row in zones holds the range of times in one stretch of
// the log.
const schema = `
CREATE TABLE summary (id INTEGER PRIMARY KEY, json BLOB NOT NULL);
CREATE TABLE facets (
	id INTEGER PRIMARY KEY, project TEXT, actor TEXT, task TEXT, status TEXT,
	UNIQUE (project, actor, task, status));
CREATE TABLE executions (
	seq INTEGER PRIMARY KEY, id TEXT NOT NULL, suffix TEXT NOT NULL, facet INTEGER NOT NULL, key TEXT,
	requested_at INTEGER NOT NULL, changed_at INTEGER NOT NULL, session INTEGER, failed INTEGER NOT NULL,
	batches TEXT NOT NULL, record BLOB NOT NULL);
CREATE TABLE latest (actor TEXT, project TEXT, dir TEXT, seq INTEGER NOT NULL, PRIMARY KEY (actor, project, dir)) WITHOUT ROWID;
CREATE TABLE zones (id INTEGER PRIMARY KEY, first_at INTEGER, last_at INTEGER, changed_at INTEGER);
CREATE TABLE notices (
	seq INTEGER PRIMARY KEY, type TEXT, subject TEXT, actor TEXT, at INTEGER, line BLOB NOT NULL);
` + sessionSchema

// Indexes are created after a rebuild has written the rows, which is several times faster. The facet index includes the
// time, so that a search reads only the rows that it returns.
const indexes = `
CREATE INDEX IF NOT EXISTS executions_id ON executions (id);
CREATE INDEX IF NOT EXISTS executions_suffix ON executions (suffix);
CREATE INDEX IF NOT EXISTS executions_facet ON executions (facet, seq, requested_at);
CREATE INDEX IF NOT EXISTS executions_key ON executions (key) WHERE key IS NOT NULL;
CREATE INDEX IF NOT EXISTS notices_type ON notices (type);
` + sessionIndexes

const (
	zoneSeqs     = 2048
	suffixLength = 6
)

// A running statement blocks every other user of the one connection, including commands. So a search that no index
// narrows is split into statements that each cover stepRows rows, or the notices among stepSeqs events.
const (
	stepRows = 1 << 10
	stepSeqs = 1 << 16
)

// A database is one SQLite file, whose every page is checked as it is read. It has one connection,
// so the rows of a query must be closed before the next. One goroutine at a time may write it.
type database struct {
	*sql.DB
	files  *checkedfs.FS
	facets map[facet]int64
}

type facet struct {
	project, actor, task string
	status               events.Status
}

func openDatabase(ctx context.Context, path string) (*database, error) {
	files, err := checkedfs.Open(path)
	if errors.Is(err, checkedfs.ErrUnchecked) {
		return nil, errOtherVersion
	} else if err != nil {
		return nil, unwritable(err)
	}
	conn, err := sql.Open("sqlite", files.DSN()+"&_pragma=synchronous(NORMAL)&_pragma=wal_autocheckpoint(0)")
	if err != nil {
		return nil, errors.Join(err, files.Close())
	}
	conn.SetMaxOpenConns(1)
	db := &database{conn, files, map[facet]int64{}}
	var version int
	err = conn.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version)
	if err == nil && version == 0 {
		_, err = conn.ExecContext(ctx, fmt.Sprintf("BEGIN; %s PRAGMA user_version = %d; COMMIT", schema, schemaVersion))
	} else if err == nil && version != schemaVersion {
		err = errOtherVersion
	}
	if err != nil {
		db.Close()
		return nil, db.explain(err)
	}
	return db, nil
}

// Close closes the file, after a checkpoint that may itself meet damage.
func (db *database) Close() error {
	return errors.Join(db.DB.Close(), db.files.Close(), db.files.Damage())
}

// walBytes is the size at which the write-ahead log is copied into the database.
const walBytes = 4 << 20

// checkpoint empties the write-ahead log once that is large. SQLite's automatic checkpoints hide
// their errors, and leave frames behind which, if damaged, a crash would replay in part.
func (db *database) checkpoint(ctx context.Context) error {
	if db.files.WALBytes() < walBytes {
		return nil
	}
	_, err := db.ExecContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)")
	return err
}

// index makes the indexes that the file lacks.
func (db *database) index(ctx context.Context) error {
	if _, err := db.ExecContext(ctx, indexes); err != nil {
		return err
	}
	return db.checkpoint(ctx)
}

// summary returns the zero summary for a file that has never been written.
func (db *database) summary(ctx context.Context) (s summary, err error) {
	var text []byte
	err = db.QueryRowContext(ctx, "SELECT json FROM summary").Scan(&text)
	if errors.Is(err, sql.ErrNoRows) {
		return s, nil
	} else if err == nil && json.Unmarshal(text, &s) != nil {
		err = errStale
	}
	return s, err
}

// suffixOf returns the end of an id reversed, so that an index can search it as a prefix.
func suffixOf(id string) string {
	suffix := []byte(id[max(0, len(id)-suffixLength):])
	slices.Reverse(suffix)
	return string(suffix)
}

// A row is an execution, ready to be written.
type row struct {
	entry
	record, batchList []byte
}

// encode does the part of a write that needs no database, so that a rebuild can use a second core.
func (c *changes) encode() (err error) {
	for i := range c.rows {
		r := &c.rows[i]
		if r.record, err = encodeRecord(r.Execution); err != nil {
			return err
		}
		if r.batchList, err = json.Marshal(r.batches); err != nil {
			return err
		}
	}
	return nil
}

// write stores encoded changes in one transaction.
func (db *database) write(ctx context.Context, c changes) (err error) {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = tx.Rollback()
			clear(db.facets)
		}
	}()
	// A context that can end costs the driver a goroutine for each statement.
	ctx = context.WithoutCancel(ctx)
	if err := db.writeRows(ctx, tx, c.rows); err != nil {
		return err
	}
	if err := writeLatest(ctx, tx, c.rows); err != nil {
		return err
	}
	for _, n := range c.notices {
		if _, err := tx.ExecContext(ctx, "INSERT OR REPLACE INTO notices VALUES (?,?,?,?,?,?)",
			n.Seq, n.Data.Type(), n.Subject, n.Actor, n.Time.UnixMicro(), n.line); err != nil {
			return err
		}
	}
	summary, err := json.Marshal(c.summary)
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "INSERT OR REPLACE INTO summary VALUES (1, ?)", summary); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	return db.checkpoint(ctx)
}

func (db *database) writeRows(ctx context.Context, tx *sql.Tx, rows []row) error {
	insert, err := tx.PrepareContext(ctx, `INSERT INTO executions VALUES (?,?,?,?,?,?,?,?,?,?,?) ON CONFLICT (seq) DO UPDATE SET
		facet = excluded.facet, changed_at = excluded.changed_at, failed = excluded.failed, batches = excluded.batches, record = excluded.record`)
	if err != nil {
		return err
	}
	defer insert.Close()
	type zone struct{ first, last, changed int64 }
	zones, sessions := map[uint64]zone{}, sessionIDs{}
	for i := range rows {
		r := &rows[i]
		id, err := db.facetID(ctx, tx, facet{r.Requested.Project, r.Actor, r.Requested.Task, r.Status})
		if err != nil {
			return err
		}
		session, err := sessions.of(ctx, tx, r.Execution)
		if err != nil {
			return err
		}
		requested := r.RequestedAt.UnixMicro()
		changed := slices.MaxFunc([]time.Time{r.RequestedAt, r.ApprovedAt, r.StartedAt, r.FinishedAt}, time.Time.Compare).UnixMicro()
		key := sql.NullString{String: r.Requested.Key, Valid: r.Requested.Key != ""}
		if _, err := insert.ExecContext(ctx, int64(r.Seq), r.ID, suffixOf(r.ID), id, key, requested, changed, session, failed(r.Status), r.batchList, r.record); err != nil {
			return err
		}
		z, seen := zones[r.Seq/zoneSeqs]
		if !seen {
			z.first = requested
		}
		zones[r.Seq/zoneSeqs] = zone{min(z.first, requested), max(z.last, requested), max(z.changed, changed)}
	}
	for id, z := range zones {
		if _, err := tx.ExecContext(ctx, `INSERT INTO zones VALUES (?1,?2,?3,?4) ON CONFLICT DO UPDATE SET
			first_at = min(first_at, ?2), last_at = max(last_at, ?3), changed_at = max(changed_at, ?4)`, id, z.first, z.last, z.changed); err != nil {
			return err
		}
	}
	return nil
}

func (db *database) facetID(ctx context.Context, tx *sql.Tx, f facet) (id int64, err error) {
	if id, ok := db.facets[f]; ok {
		return id, nil
	}
	err = tx.QueryRowContext(ctx, `INSERT INTO facets (project, actor, task, status) VALUES (?,?,?,?)
		ON CONFLICT DO UPDATE SET id = id RETURNING id`, f.project, f.actor, f.task, f.status).Scan(&id)
	db.facets[f] = id
	return id, err
}
