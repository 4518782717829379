package journal

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/runclerk/runclerk/events"
)

// batchBytes is the size past which a batch takes no further commit.
const batchBytes = 1 << 20

// ErrStopped is the error of a commit that its appender never tried to write.
var ErrStopped = errors.New("the log is closed")

// An Appender is the log's only writer. It keeps one batch in flight, and whatever is appended meanwhile becomes the
// next batch. This gives group commit, keeps the hash chain in order, and fences out a stale writer.
type Appender struct {
	journal *Journal
	at      Position
	owner   Owner
	wake    chan struct{}

	mu    sync.Mutex
	queue []*Commit
	err   error // set once Run has ended
}

// A Commit is a group of events that become durable together.
type Commit struct {
	events []events.Event
	done   chan struct{}
	err    error
}

// Wait returns nil once the events are durable. After an error they may or may not be.
func (c *Commit) Wait() error {
	<-c.done
	return c.err
}

// An Owner holds the callbacks of an appender's user.
type Owner struct {
	// Committed is called for each durable batch, in order, before those who wait for it are released.
	Committed func(Batch) error
	// Beside, if set, starts to store what belongs to a batch and lies outside the log. The batch is written
	// meanwhile, and counts as durable only once wait has returned nil too.
	Beside func(context.Context, []events.Event) (wait func() error)
	// Seal returns the checkpoint for a sealed event that follows a head.
	Seal func(events.Head, events.Event) string
}

// NewAppender returns an appender that continues from a position.
func (j *Journal) NewAppender(at Position, owner Owner) *Appender {
	return &Appender{journal: j, at: at, owner: owner, wake: make(chan struct{}, 1)}
}

// Append queues events, which must continue the sequence. It never blocks. With no events, the
// commit is done once everything appended before it is.
func (a *Appender) Append(list []events.Event) *Commit {
	c := &Commit{events: list, done: make(chan struct{})}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil {
		release([]*Commit{c}, a.err)
		return c
	}
	a.queue = append(a.queue, c)
	select {
	case a.wake <- struct{}{}:
	default:
	}
	return c
}

// Run writes until ctx ends or a write fails. Nobody knows then whether the last batch landed, so
// an appender never resumes: its successor starts from what the log holds.
func (a *Appender) Run(ctx context.Context) error {
	var err error
	for err == nil && ctx.Err() == nil {
		select {
		case <-a.wake:
		case <-ctx.Done():
		}
		a.mu.Lock()
		commits := a.queue
		a.queue = nil
		a.mu.Unlock()
		for len(commits) > 0 && err == nil {
			var n int
			n, err = a.write(context.WithoutCancel(ctx), commits)
			release(commits[:n], err)
			commits = commits[n:]
		}
		release(commits, ErrStopped)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.err = ErrStopped
	release(a.queue, a.err)
	return err
}

// write stores the first n commits as one batch.
func (a *Appender) write(ctx context.Context, commits []*Commit) (n int, err error) {
	batch := Batch{Position: Position{a.at.Head, a.at.Batch + 1}}
	var lines []byte
	for ; n < len(commits) && len(lines) < batchBytes; n++ {
		for _, e := range commits[n].events {
			if seal, ok := e.Data.(*events.Sealed); ok { // Only the appender knows the preceding hash.
				seal.Checkpoint = a.owner.Seal(batch.Head, e)
			}
			line, err := batch.Extend(e)
			if err != nil {
				return n + 1, err
			}
			lines = append(append(lines, line...), '\n')
			batch.Events, batch.Lines = append(batch.Events, e), append(batch.Lines, line)
		}
	}
	if len(lines) == 0 {
		return n, nil
	}
	waitBeside := func() error { return nil }
	if a.owner.Beside != nil {
		waitBeside = a.owner.Beside(ctx, batch.Events)
	}
	err = a.journal.Write(ctx, a.at.Batch, lines)
	if err := cmp.Or(err, waitBeside()); err != nil {
		return n, err
	}
	a.at = batch.Position
	return n, a.owner.Committed(batch)
}

func release(commits []*Commit, err error) {
	for _, c := range commits {
		c.err = err
		close(c.done)
	}
}
