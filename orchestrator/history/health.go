package history

import (
	"errors"
	"fmt"
	"log/slog"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/history/checkedfs"
)

// errStale marks a file that disagrees with the log, or with itself.
var errStale = errors.New("the read model does not match the log")

// errOtherVersion marks a file that is in the form of another version of runclerk.
var errOtherVersion = errors.New("another version of runclerk wrote it")

// errUnbuilt is the error of a query after a rebuild that failed.
var errUnbuilt = fmt.Errorf("%w: it is yet to be rebuilt", errStale)

// damaged reports whether an error is caused by the file's content, so that a rebuild fixes it.
func damaged(err error) bool {
	switch sqliteCode(err) {
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT:
		return true
	}
	return errors.Is(err, errStale) || errors.Is(err, errOtherVersion) || errors.Is(err, checkedfs.ErrDamaged)
}

// sqliteCode returns an error's primary result code, or zero if it is not SQLite's.
func sqliteCode(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}

// explain replaces a SQLite error with its cause. Once a page has been found damaged, it returns that damage for every
// call, even one that SQLite reported as a success.
func (db *database) explain(err error) error {
	if damage := db.files.Damage(); damage != nil {
		return damage
	}
	code, cause := sqliteCode(err), db.files.Failure()
	if cause != nil && (code == sqlite3.SQLITE_IOERR || code == sqlite3.SQLITE_CANTOPEN) {
		return unwritable(cause)
	}
	return err
}

func unwritable(cause error) error {
	return wire.Errorf(wire.StoreFull, "the read model cannot be written (%v): free some space or mend the disk, and runclerk goes on by itself", cause)
}

// noteWrite keeps the result of a write or a rebuild. After a failure, [History.Run] tries again.
func (h *History) noteWrite(err error) {
	if damaged(err) {
		return // A rebuild follows, and its result counts.
	}
	h.mu.Lock()
	first := h.failure == nil
	h.failure = err
	h.mu.Unlock()
	if err == nil {
		return
	}
	h.signal()
	if first {
		slog.Error("writing the read model", "error", err)
	}
}

func (h *History) noteRebuilding(rebuilding bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.rebuilding = rebuilding
}

// Problems says why queries fail or wait, if they do.
func (h *History) Problems() []wire.Problem {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.failure != nil:
		return []wire.Problem{wire.Outage(wire.PartReadModel, h.failure)}
	case h.rebuilding:
		return []wire.Problem{wire.Warning(wire.PartReadModel, wire.Errorf(wire.Unavailable, "the read model is being rebuilt from the log: queries wait until it is done"))}
	}
	return nil
}

// Pending returns how many changes are yet to be written.
func (h *History) Pending() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.fold.pending()
}
