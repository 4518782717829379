package machine

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/disk"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/workspace"
)

// Trouble returns why the machine can begin no work on a snapshot now, or nil. It is quick.
func (m *Machine) Trouble() error {
	if err := unix.Access(m.DataDir, unix.W_OK); err != nil {
		return wire.Errorf(wire.StoreFull, "%s cannot be written (%v): mend that disk", m.DataDir, err)
	}
	return disk.Room(m.DataDir, disk.WholeReserve/2)
}

// MakeRoom deletes idle checkouts and homes if the disk is full, unless that is under way already.
// It goes on to the whole reserve, so that the next few files do not fill the disk again.
func (m *Machine) MakeRoom() {
	low := func() bool { return disk.Room(m.DataDir, disk.WholeReserve) != nil }
	if m.Trouble() == nil || !low() || !m.shedding.TryLock() {
		return
	}
	defer m.shedding.Unlock()
	workspace.Shed(m.holdings(workspace.AnyActor), low)
}

func (m *Machine) holdings(actor string) []workspace.Holding {
	return append(m.checkouts.Holdings(actor), m.homes.Holdings(actor)...)
}

// diskInterval is how often the free space is looked at while a task runs on the server's own worker.
const diskInterval = 100 * time.Millisecond

var errOutgrown = errors.New("its actor's checkouts and homes took more than their share of the disk that holds the server's log, " +
	"so it was stopped, and its own were deleted: write less, or run it on a worker on another machine")

// withinDiskShare runs a task. On the server's own worker it stops one whose actor is filling the
// disk, and deletes what that has written.
func (x *execution) withinDiskShare(ctx context.Context, run func(context.Context) error) error {
	if x.checkout == nil || x.Remote {
		return run(ctx)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if actor := x.Inputs.Source.Actor; !x.growth.knows(actor) {
		x.growth.note(actor, x.usage())
	}
	outgrown := false
	var watching panics.WaitGroup
	watching.Go(func() {
		defer stop(sandbox.ErrKill)
		for !outgrown && ctx.Err() == nil {
			select {
			case <-ctx.Done(): // A short task is measured too, once it is over.
			case <-time.After(diskInterval):
			}
			outgrown = x.outgrown()
		}
	})
	err := func() error {
		defer watching.Wait()
		defer stop(nil)
		return run(ctx)
	}()
	if !outgrown {
		return err
	}
	x.checkouts.Discard(x.checkout)
	x.homes.Release(x.Inputs.Source.Project, x.Inputs.Source.Actor)
	x.checkout = nil
	return errors.Join(errOutgrown, workspace.Remove(x.home))
}

// outgrown reports whether the execution's actor is filling the disk, even once its idle checkouts
// and homes are gone. Measuring is slow, so it does that only each time the free space has fallen by an eighth.
func (x *execution) outgrown() bool {
	actor := x.Inputs.Source.Actor
	before, due := x.growth.due(actor, disk.Free(x.DataDir))
	if !due {
		return false
	}
	var now usage
	filling := func() bool {
		now = x.usage()
		return now.fillingSince(before)
	}
	if filling() {
		workspace.Shed(x.holdings(actor), filling)
		if filling() {
			return true
		}
	}
	x.growth.note(actor, now)
	return false
}

func (x *execution) usage() usage {
	has := workspace.Measure(x.setting.private)
	for _, h := range x.holdings(x.Inputs.Source.Actor) {
		has = has.Plus(workspace.Measure(h.Dir))
	}
	return usage{has, disk.Free(x.DataDir)}
}

// A usage is what one actor had on the disk at some time, and what was free then.
type usage struct{ has, free disk.Amount }

// fillingSince reports whether the actor has more than is left, and has had a real part in that.
// One whose room was taken by others keeps what it has.
func (u usage) fillingSince(before usage) bool {
	filling := func(has, had, free, wasFree int64) bool { return has > free && has-had > max(0, wasFree-free)/4 }
	return filling(u.has.Bytes, before.has.Bytes, u.free.Bytes, before.free.Bytes) ||
		filling(u.has.Inodes, before.has.Inodes, u.free.Inodes, before.free.Inodes)
}

// growth has each actor's usage when that was last found to be within its share.
type growth struct {
	mu     sync.Mutex
	actors map[string]usage
}

// due returns that usage, with the most that has been free since, and whether an eighth of that has gone.
func (g *growth) due(actor string, free disk.Amount) (usage, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	u := g.actors[actor]
	u.free = disk.Amount{Bytes: max(u.free.Bytes, free.Bytes), Inodes: max(u.free.Inodes, free.Inodes)}
	g.actors[actor] = u
	return u, disk.Amount{Bytes: u.free.Bytes / 8 * 7, Inodes: u.free.Inodes / 8 * 7}.Exceeds(free)
}

func (g *growth) knows(actor string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, known := g.actors[actor]
	return known
}

func (g *growth) note(actor string, u usage) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.actors == nil {
		g.actors = map[string]usage{}
	}
	g.actors[actor] = u
}
