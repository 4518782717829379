package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/ops/query"
)

type historyFlags struct {
	query           query.Query
	limit           int
	refusals, trust bool
	asJSON          bool
}

func (a *app) history() *cobra.Command {
	var f historyFlags
	cmd := &cobra.Command{
		Use:   "history",
		Short: "List executions, newest first",
		Long: "List executions, newest first.\n\nA TIME is an age (90m, 2h, 3d, 1w), a day (2027-01-02, today, yesterday, tuesday), a local time\n" +
			"(14:30, \"2027-01-02 14:30\") or RFC 3339. A day means its start for --since, and its end otherwise.",
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			filter, err := f.filter(time.Now())
			if err != nil {
				return err
			}
			filter.Project = a.client.ProjectKey(ctx, filter.Project, a.path(filter.Project))
			lines, show := a.client.History(ctx, filter), printRecords
			if len(filter.Types) > 0 {
				lines, show = a.client.Notices(ctx, filter), printNotices
			}
			if f.asJSON {
				show = printLines
			}
			return show(lines)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.query.Statuses, "status", nil, "only with this `STATUS`, or several separated by commas")
	flags.StringVar(&f.query.Task, "task", "", "only the task or tool of this `NAME`")
	flags.StringVar(&f.query.Actor, "actor", "", "only what this `NAME` asked for")
	flags.StringVar(&f.query.Project, "project", "", "only this `PROJECT`: a folder, such as ., or a name")
	flags.StringVar(&f.query.Session, "session", "", "only the session of this `ID`, or of a unique start of it")
	flags.StringVar(&f.query.Since, "since", "", "only what was asked for from this `TIME`")
	flags.StringVar(&f.query.Until, "until", "", "only what was asked for up to this `TIME`")
	flags.StringVar(&f.query.At, "at", "", "the history as it stood at this `TIME`")
	flags.IntVarP(&f.limit, "limit", "n", 20, "list at most `N`; 0 means all")
	flags.BoolVar(&f.refusals, "refusals", false, "list refused commands, not executions")
	flags.BoolVar(&f.trust, "trust", false, "list changes of trust, not executions")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON Lines")
	return cmd
}

func (f *historyFlags) filter(now time.Time) (wire.Filter, error) {
	filter, err := f.query.Filter(now)
	if err != nil {
		return filter, err
	}
	filter.Limit = f.limit
	if f.refusals {
		filter.Types = append(filter.Types, events.TypeRefused)
	}
	if f.trust {
		filter.Types = append(filter.Types, events.TypeTrusted, events.TypeUntrusted)
	}
	switch {
	case f.limit < 0:
		return filter, errors.New("--limit cannot be negative: 0 means all")
	case len(filter.Types) > 0 && (filter.Task != "" || filter.Session != "" || len(filter.Statuses) > 0):
		return filter, errors.New("--task, --session and --status select executions, so they do not go with --refusals or --trust")
	}
	return filter, nil
}

type rows = iter.Seq2[json.RawMessage, error]

func printLines(lines rows) error {
	out := bufio.NewWriter(os.Stdout)
	for line, err := range lines {
		if err != nil {
			return errors.Join(err, out.Flush())
		}
		if _, err := out.Write(append(line, '\n')); err != nil {
			return err
		}
	}
	return out.Flush()
}

func printRows(lines rows, header []string, cells func(json.RawMessage) ([]string, error)) error {
	table := [][]string{header}
	for line, err := range lines {
		var row []string
		if err == nil {
			row, err = cells(line)
		}
		if err != nil {
			return err
		}
		table = append(table, row)
	}
	if len(table) == 1 {
		say("nothing in the history matches")
		return nil
	}
	return printTable(table)
}

// shortID is how much of an id's end a table shows: 40 random bits.
const shortID = 8

func printRecords(lines rows) error {
	return printRows(lines, []string{"ID", "ASKED", "STATUS", "TOOK", "ACTOR", "PROJECT", "TASK"}, func(line json.RawMessage) ([]string, error) {
		var r wire.Record
		if err := json.Unmarshal(line, &r); err != nil {
			return nil, err
		}
		status, took := string(r.Status), ""
		if r.Status == events.Failed && r.ExitCode != nil {
			status += fmt.Sprintf(" (%d)", *r.ExitCode)
		}
		if d, ok := r.Duration(); ok {
			took = narrate.Duration(d)
		}
		return []string{r.ID[len(r.ID)-shortID:], narrate.Time(time.Unix(r.RequestedAt, 0)), status, took, r.Actor, filepath.Base(r.Project), display.Clip(narrate.Asked(r), 200)}, nil
	})
}

func printNotices(lines rows) error {
	return printRows(lines, []string{"SEQ", "TIME", "EVENT", "ACTOR", "PROJECT", "DETAIL"}, func(line json.RawMessage) ([]string, error) {
		e, err := events.Parse(line)
		if err != nil {
			return nil, err
		}
		return []string{fmt.Sprint(e.Seq), narrate.Time(e.Time), narrate.Verb(e), e.Actor, filepath.Base(e.Subject), narrate.Detail(e)}, nil
	})
}
