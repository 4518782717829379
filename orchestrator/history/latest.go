package history

import (
	"cmp"
	"context"
	"database/sql"

	"github.com/runclerk/runclerk/events/wire"
)

// A worktree is one actor's folder of a project. The table latest has the newest execution of each.
type worktree struct{ actor, project, dir string }

// writeLatest notes the rows, which are in log order, in the table latest.
func writeLatest(ctx context.Context, tx *sql.Tx, rows []row) error {
	newest := map[worktree]uint64{}
	for i := range rows {
		r := &rows[i]
		newest[worktree{r.Actor, r.Requested.Project, r.Requested.Dir}] = r.Seq
	}
	for w, seq := range newest {
		_, err := tx.ExecContext(ctx, `INSERT INTO latest VALUES (?1,?2,?3,?4) ON CONFLICT DO UPDATE SET seq = max(seq, ?4)`,
			w.actor, w.project, w.dir, int64(seq))
		if err != nil {
			return err
		}
	}
	return nil
}

// Last returns the id of an actor's newest execution within a scope: of its session, if that has any.
// It refuses to choose between projects.
func (h *History) Last(ctx context.Context, actor string, scope wire.Scope) (id string, err error) {
	var c conditions
	c.add("actor = ?", actor)
	c.equal("project", scope.Project)
	if scope.Dir != "" {
		c.add("dir IN (?, ?)", scope.Dir, cmp.Or(scope.ShellDir, scope.Dir))
	}
	var found []location
	err = h.query(ctx, func(db *database) (err error) {
		if scope.Session != "" {
			found, err = db.locate(ctx, "e.seq = (SELECT max(last_seq) FROM sessions WHERE name = ? AND "+c.where()+")", append([]any{scope.Session}, c.args...)...)
			if err != nil || len(found) > 0 {
				return err
			}
		}
		found, err = db.locate(ctx, "e.seq IN (SELECT max(seq) FROM latest WHERE "+c.where()+" GROUP BY project) ORDER BY e.seq DESC", c.args...)
		return err
	})
	switch {
	case err != nil:
		return "", err
	case len(found) == 0:
		return "", wire.Errorf(wire.NotFound, `"last" means your newest execution in this project's folder, and there is none: give an id, or another project`)
	case len(found) > 1 && scope.Dir == "":
		return "", wire.Errorf(wire.InvalidRequest, `you have executions in %d projects, so "last" could mean any of them: give an id, or the project`, len(found))
	}
	return found[0].id, nil
}
