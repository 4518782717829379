package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/audit"
	"github.com/runclerk/runclerk/events/wire"
)

// Dump yields a span of one stream, a page at a time. It fetches ahead of its reader.
func (c *Client) Dump(ctx context.Context, stream wire.StreamName, span wire.Span) iter.Seq2[wire.Messages, error] {
	return func(yield func(wire.Messages, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		for next := prefetch(ctx, c, wire.OpDump, wire.Dump{Stream: stream, Span: span}); ; {
			page, err := next()
			more := err == nil && !page.Done
			if more {
				span.After = page.List[len(page.List)-1].Seq
				next = prefetch(ctx, c, wire.OpDump, wire.Dump{Stream: stream, Span: span})
			}
			if !yield(page, err) || !more {
				return
			}
		}
	}
}

// prefetch sends a request now, and returns a function that waits for the reply.
func prefetch[Req, Resp any](ctx context.Context, c *Client, op wire.Op[Req, Resp], req Req) func() (Resp, error) {
	var resp Resp
	done := make(chan error, 1)
	go func() {
		var err error
		resp, err = Call(ctx, c, op, req)
		done <- err
	}()
	return func() (Resp, error) {
		err := <-done
		return resp, err
	}
}

// Progress is told how much of a long job is done.
type Progress func(done, total uint64)

// Rebuild has the read model made anew from the log, and waits for that.
func (c *Client) Rebuild(ctx context.Context, progress Progress) error {
	for ask := (wire.Rebuild{Start: true}); ; ask.Start = false {
		state, err := Call(ctx, c, wire.OpRebuild, ask)
		progress(state.Read, state.Total)
		if err != nil || state.Done {
			return err
		}
	}
}

// lines yields the log's stored lines, each with its newline, up to the bounds' last event. From a
// log that is damaged it yields all that can be read.
func (c *Client) lines(ctx context.Context, bounds wire.Bounds, progress Progress) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var n uint64
		for page, err := range c.Dump(ctx, wire.LogStream, bounds.Streams[wire.LogStream]) {
			if err != nil {
				yield(nil, err)
				return
			}
			for _, batch := range page.List {
				for line := range bytes.Lines(batch.Data) {
					n++
					if !yield(line, nil) || n == bounds.Events && bounds.Fault == nil {
						return
					}
				}
			}
			progress(n, bounds.Events)
		}
	}
}

// Export seals the log and writes it as JSON Lines, checking it on the way. If the log cannot be
// sealed or is damaged, it writes all that there is and then returns why that will not verify.
func (c *Client) Export(ctx context.Context, w io.Writer, progress Progress) error {
	bounds, flaw := Call(ctx, c, wire.OpSeal, wire.None{})
	if wire.Is(flaw, wire.StoreDamaged) || wire.Is(flaw, wire.StoreFull) {
		var err error
		if bounds, err = Call(ctx, c, wire.OpBounds, wire.None{}); err != nil {
			return err
		}
	} else if flaw != nil {
		return flaw
	}
	var verifier audit.Verifier
	for line, err := range c.lines(ctx, bounds, progress) {
		if err == nil {
			_, err = w.Write(line)
		}
		if err != nil {
			return err
		}
		if flaw == nil {
			_, flaw = verifier.Add(bytes.TrimSuffix(line, []byte("\n")))
		}
	}
	if flaw == nil {
		flaw = verifier.End(bounds.Events)
	}
	return c.reportBreak(ctx, flaw)
}

// reportBreak has the daemon check the log if err is a break in it, so that nothing more runs from
// it. It returns err.
func (c *Client) reportBreak(ctx context.Context, err error) error {
	if _, broken := errors.AsType[*events.Break](err); broken {
		_, _ = Call(ctx, c, wire.OpCheckLog, wire.None{}) // Whatever the daemon finds, status shows.
	}
	return err
}

// A Verified is the result of a verification.
type Verified struct {
	Head      events.Head
	PublicKey string
	Output    audit.OutputReport
	Texts     audit.TextReport
	Copies    []wire.Copy // in a cluster
}

// Missing returns the executions whose output or text is gone, when the log does not say why.
func (v Verified) Missing() []string { return eachOnce(v.Output.Missing, v.Texts.Missing) }

// Altered returns the executions whose output or text is not what the log records.
func (v Verified) Altered() []string { return eachOnce(v.Output.Altered, v.Texts.Altered) }

func eachOnce(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// damagedCopies returns an error that names each damaged copy and how to mend it, or nil.
func damagedCopies(copies []wire.Copy) error {
	if len(copies) > 0 && !slices.ContainsFunc(copies, func(c wire.Copy) bool { return c.State != wire.CopyDamaged }) {
		return errors.New("verification failed: every node's copy is damaged, so none can mend another. " +
			"Save what is left with `runclerk audit export`, and form a new cluster from a backup")
	}
	var failures []error
	for _, found := range copies {
		if found.State == wire.CopyDamaged {
			failures = append(failures, fmt.Errorf("verification failed on node %s: %s", found.Node, found.Detail))
		}
	}
	return errors.Join(failures...)
}

// Verify checks the live log against itself, its saved checkpoint and any others, and checks the
// stored output and texts against the log. For that the daemon only hands over bytes: all checking is done here.
// In a cluster the bytes may come from any node, so the nodes first show that their copies agree.
func (c *Client) Verify(ctx context.Context, checkpoints []string, progress Progress) (Verified, error) {
	copies, err := Call(ctx, c, wire.OpCheckCopies, wire.None{})
	if err != nil {
		return Verified{}, err
	}
	if err := damagedCopies(copies); err != nil {
		return Verified{Copies: copies}, err
	}
	verified, err := c.verify(ctx, checkpoints, progress)
	verified.Copies = copies
	return verified, c.reportBreak(ctx, err)
}

func (c *Client) verify(ctx context.Context, checkpoints []string, progress Progress) (Verified, error) {
	bounds, err := Call(ctx, c, wire.OpBounds, wire.None{})
	if err != nil {
		return Verified{}, err
	}
	if bounds.Fault != nil && bounds.Fault.Code == wire.StoreDamaged {
		return Verified{}, bounds.Fault // It names the event, and knows too how far the log once reached.
	}
	verifier := audit.Verifier{Checkpoints: checkpoints}
	if bounds.Checkpoint != "" {
		verifier.Checkpoints = append(verifier.Checkpoints, bounds.Checkpoint)
	}
	nextFrame, stopFrames := c.messages(ctx, wire.OutputStream, bounds)
	defer stopFrames()
	nextText, stopTexts := c.messages(ctx, wire.TextStream, bounds)
	defer stopTexts()
	texts := audit.NewTextCheck(nextText)
	output := audit.OutputCheck{Command: texts.Command, Next: func() (seq uint64, frame []byte, ok bool, err error) {
		msg, ok, err := nextFrame()
		return msg.Seq, msg.Data, ok, err
	}}
	// The output comes first, since its check needs a command's salt, which the other forgets at the command's end.
	check := func(env events.Envelope) error { return cmp.Or(output.Add(env), texts.Add(env)) }
	for line, err := range c.lines(ctx, bounds, progress) {
		var env events.Envelope
		if err == nil {
			env, err = verifier.Add(bytes.TrimSuffix(line, []byte("\n")))
		}
		if err == nil {
			err = check(env)
		}
		if err != nil {
			return Verified{}, err
		}
	}
	// Retention or an erasure may have run meanwhile. If its event is false, the next verification shows that.
	for line, err := range c.Notices(ctx, wire.Filter{Types: events.Removals(), Limit: wire.MaxPage}) {
		var env events.Envelope
		if err == nil {
			env, err = events.ParseEnvelope(line)
		}
		if err == nil && env.Seq > bounds.Events {
			err = check(env)
		}
		if err != nil {
			return Verified{}, err
		}
	}
	return Verified{Head: verifier.Head(), PublicKey: verifier.PublicKey(), Output: output.Report(), Texts: texts.Report()}, verifier.End(bounds.Events)
}

// messages returns a function that gives a stream's next message, and false after the last.
func (c *Client) messages(ctx context.Context, stream wire.StreamName, bounds wire.Bounds) (next func() (wire.Message, bool, error), stop func()) {
	pages, stop := iter.Pull2(c.Dump(ctx, stream, bounds.Streams[stream]))
	var page wire.Messages
	return func() (msg wire.Message, ok bool, err error) {
		for len(page.List) == 0 {
			page, err, ok = pages()
			if err != nil || !ok {
				return msg, false, err
			}
		}
		msg, page.List = page.List[0], page.List[1:]
		return msg, true, nil
	}, stop
}
