package leases

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
	"github.com/runclerk/runclerk/orchestrator/store/texts"
)

// FindSecrets asks where a command holds one of the project's secrets. A secret never leaves its worker and
// each worker has its own, so all those of the project are asked. One that does not answer is passed over.
func (svc *Service) FindSecrets(ctx context.Context, source wire.Source, question wire.FindSecrets) ([]wire.Place, error) {
	var workers []schedule.Inspector
	svc.Core.Read(func(r core.Reader) { workers = r.Inspectors(time.Now(), source) })
	if len(workers) <= 1 {
		return ask(ctx, svc, wire.OpFindSecrets, source, question)
	}
	places, failures := make([][]wire.Place, len(workers)), make([]error, len(workers))
	var asking sync.WaitGroup
	for i, worker := range workers {
		asking.Go(func() {
			watched, stop := svc.whileAnswering(ctx, worker.Instance, false)
			defer stop()
			places[i], failures[i] = rpc.Call(watched, svc.worker(worker.Instance), wire.OpFindSecrets, question)
		})
	}
	asking.Wait()
	if !slices.Contains(failures, nil) {
		return ask(ctx, svc, wire.OpFindSecrets, source, question)
	}
	return slices.Concat(places...), errors.Join(append(slices.DeleteFunc(failures, absent), ctx.Err())...)
}

// absent reports whether a question failed because its worker is gone, silent or stopping.
func absent(err error) bool {
	return errors.Is(err, nats.ErrNoResponders) || errors.Is(err, context.Canceled) || wire.Is(err, wire.Unavailable)
}

// DropCheckouts has the worker that ran a remote execution delete the checkouts that may still have its files.
// A worker that is absent is passed over: its next start deletes them all.
func (svc *Service) DropCheckouts(ctx context.Context, x events.Execution) error {
	if x.Started == nil || !x.Requested.Remote() {
		return nil
	}
	watched, stop := svc.whileAnswering(ctx, x.Started.Instance, false)
	defer stop()
	_, err := rpc.Call(watched, svc.worker(x.Started.Instance), wire.OpDropCheckouts, wire.Source{Project: x.Requested.Project, Actor: x.Actor})
	if absent(err) {
		return ctx.Err()
	}
	return err
}

// storedInputs reads what an execution needs, once a restart has taken that from memory.
// If some of it is gone, it returns why the execution cannot run.
func (svc *Service) storedInputs(ctx context.Context, x events.Execution) (inputs wire.Inputs, whyNot string, err error) {
	inputs, err = svc.Store.Private.Inputs(ctx, x.Requested.Inputs)
	switch {
	case errors.Is(err, store.ErrGone):
		return inputs, "the caller's environment for it is no longer stored: ask again", nil
	case err != nil || x.Requested.Text == "":
		return inputs, "", err
	case x.Requested.Masked:
		return inputs, "the command holds a secret, so it was kept as typed only in memory, and runclerk has restarted since: ask again", nil
	}
	text, err := svc.Store.Texts.Get(ctx, x.Texts()[0])
	if errors.Is(err, texts.ErrMissing) {
		return inputs, "the command's text is not stored: ask again", nil
	} else if err != nil {
		return inputs, "", err
	}
	inputs.Command = text.Body()
	return inputs, "", nil
}

// setAside takes out of a shell command's outcome all that an erasure must be able to reach, and returns
// that as a text, or nil. The digests of a short output would let it be guessed, so they get the command's salt.
func (svc *Service) setAside(ctx context.Context, id string, end *events.Finished) (events.Text, error) {
	end.Text = "" // That is not for a worker to say.
	x, err := svc.Core.Await(ctx, id, 0, nil)
	if err != nil || len(x.Texts()) == 0 {
		return nil, err
	}
	command, err := svc.Store.Texts.Get(ctx, x.Texts()[0])
	if err != nil && !errors.Is(err, texts.ErrMissing) {
		return nil, err
	}
	for _, stream := range []*events.Stream{&end.Stdout, &end.Stderr} {
		if command != nil && stream.SHA256 != "" {
			stream.Salted = command.Salted(stream.SHA256)
		}
		stream.SHA256 = ""
	}
	return end.TakeDetails(id), nil
}
