package queries

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/history"
	"github.com/runclerk/runclerk/orchestrator/store/texts"
)

// kept reads an execution's texts, as [events.Execution.Texts] lists them. details is nil if its outcome has
// none beside the log, and empty if they cannot be read.
func (svc *Service) kept(ctx context.Context, reader *texts.Reader, id string, refs []events.TextRef) (kept wire.Kept, details *events.Details, err error) {
	if len(refs) > 1 {
		details = new(events.Details)
	}
	kept.Erased = svc.erasure(id)
	if kept.Erased != nil {
		return kept, details, nil
	}
	for i, ref := range refs {
		text, err := reader.Get(ctx, ref)
		switch {
		case errors.Is(err, texts.ErrMissing) && svc.Store.Absences.Lost(ref):
			kept.Problem = "runclerk stopped before it had stored all of this command's record"
		case errors.Is(err, texts.ErrMissing):
			kept.Problem = err.Error()
		case err != nil:
			return kept, nil, err
		case i == 0:
			kept.Command = text.Body()
		default:
			if err := json.Unmarshal(text.Body(), details); err != nil {
				return kept, nil, err
			}
		}
	}
	return kept, details, nil
}

// erasure returns who erased an execution, or nil if nobody has.
func (svc *Service) erasure(id string) *wire.Erasure {
	found, erased := svc.Store.Absences.Erased(id)
	if !erased {
		return nil
	}
	return &wire.Erasure{By: found.Event.Actor, At: found.Event.Time.Unix()}
}

// erasedOutput returns the error for reading the output of an erased execution, or nil.
func (svc *Service) erasedOutput(p core.Progress) *wire.Error {
	if erasure := svc.erasure(p.ID); erasure != nil {
		return wire.Errorf(wire.OutputRemoved, "the output was %s", erasure)
	}
	return nil
}

// addKept completes a view with what is kept beside the log.
func (svc *Service) addKept(ctx context.Context, view *wire.View) error {
	x := &view.Execution
	kept, details, err := svc.kept(ctx, svc.Store.Texts.Reader(), x.ID, x.Texts())
	view.Kept = kept
	if details != nil {
		x.Finished = new(x.Finished.With(*details))
	}
	if kept.Erased != nil { // There are no files left to bring back.
		end := *x.Finished
		end.Result, end.Modes = "", ""
		x.Finished = &end
	}
	return err
}

// pageTextBytes ends a page of the history early, so that very long commands still fit in a message.
const pageTextBytes = 8 << 20

// completePage adds to each record of a page what is kept beside the log. It decodes only those that have any.
func (svc *Service) completePage(ctx context.Context, page *wire.HistoryPage) error {
	reader, size := svc.Store.Texts.Reader(), 0
	for i, encoded := range page.Records {
		if !history.HasTexts(encoded) && svc.erasure(history.IDOf(encoded)) == nil {
			continue
		}
		var stored history.StoredRecord
		if err := json.Unmarshal(encoded, &stored); err != nil {
			return err
		}
		kept, details, err := svc.kept(ctx, reader, stored.ID, stored.Texts)
		if err != nil {
			return err
		}
		if details != nil {
			stored.AddDetails(*details)
		}
		stored.Add(kept)
		if page.Records[i], err = json.Marshal(stored.Record); err != nil {
			return err
		}
		size += len(page.Records[i])
		if size > pageTextBytes && len(stored.Texts) > 0 {
			page.Records, page.Next = page.Records[:i+1], stored.Texts[0].Seq
			return nil
		}
	}
	return nil
}

// withErasure returns an execution's lines, followed by that of its erasure if it has one.
func (svc *Service) withErasure(ctx context.Context, id string, lines []json.RawMessage) ([]json.RawMessage, error) {
	erasure, erased := svc.Store.Absences.Erased(id)
	if !erased {
		return lines, nil
	}
	page, err := svc.Store.History.Notices(ctx, wire.Filter{Before: erasure.Seq + 1, Limit: 1}, nil)
	// A restore joins batches, so the line may be there already.
	return slices.CompactFunc(append(lines, page.Lines...), slices.Equal), err
}
