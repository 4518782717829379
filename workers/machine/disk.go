package machine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/disk"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/workspace"
)

// Trouble returns why the machine can begin no work on a snapshot now, or nil. It is quick.
func (m *Machine) Trouble() error {
	if err := unix.Access(m.Config.DataDir, unix.W_OK); err != nil {
		return wire.Errorf(wire.StoreFull, "%s cannot be written (%v): mend that disk", m.Config.DataDir, err)
	}
	return disk.Room(m.Config.DataDir, disk.WholeReserve/2)
}

// MakeRoom deletes idle checkouts and homes if the disk is full, unless that is under way already.
// It goes on to the whole reserve, so that the next few files do not fill the disk again.
func (m *Machine) MakeRoom() {
	low := func() bool { return disk.Room(m.Config.DataDir, disk.WholeReserve) != nil }
	if m.Trouble() == nil || !low() || !m.shedding.TryLock() {
		return
	}
	defer m.shedding.Unlock()
	workspace.Shed(m.holdings(workspace.AnyActor), low)
}

func (m *Machine) holdings(actor string) []workspace.Holding {
	return append(m.checkouts.Holdings(actor), m.homes.Holdings(actor)...)
}

const (
	// diskInterval is how often the free space is looked at while a task runs.
	diskInterval = 20 * time.Millisecond
	// lowMark is the free space under which a disk is running out, in parts of its reserve. It lies above the
	// whole reserve, at which a server refuses commands, by what a task may write before it has been stopped.
	lowMark = disk.WholeReserve * 3 / 2
)

var errOutgrown = errors.New("its actor's checkouts and homes took more than their share of the disk, which was running out or needed by another actor's task, " +
	"so it was stopped, and its own were deleted: write less, or run it on a worker with a larger disk")

// limitDisk stops a task whose actor is filling the disk, and deletes what the task has written.
func (c *remoteCheckout) limitDisk(ctx context.Context, x *execution, run runFunc) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	actor := x.inputs.Source.Actor
	if !x.machine.growth.knows(actor) {
		x.machine.growth.note(actor, x.usage(), within)
	}
	x.machine.growth.count(actor, 1)
	defer x.machine.growth.count(actor, -1)
	state := within
	var watching panics.WaitGroup
	watching.Go(func() {
		defer stop(sandbox.ErrKill)
		for state != outgrown && ctx.Err() == nil {
			select {
			case <-ctx.Done(): // A short task is measured too, once it is over.
			case <-time.After(diskInterval):
			}
			state = x.standing(state)
		}
	})
	err := func() error {
		defer watching.Wait()
		defer stop(nil)
		return run(ctx, x)
	}()
	if state != outgrown {
		return err
	}
	c.close()
	return errors.Join(errOutgrown, files.RemoveAll(x.project.home))
}

// A standing is how an actor stands with its share of the disk, which is as much as it leaves free.
type standing int

const (
	within    standing = iota
	borrowing          // it has more, but no other actor's task runs and the disk has room
	outgrown
)

// standing returns how the execution's actor stands, once what is idle has made room. Measuring is
// slow, so it does that only each time the free space has fallen by an eighth.
func (x *execution) standing(was standing) standing {
	actor := x.inputs.Source.Actor
	low := func() bool { return disk.Room(x.machine.Config.DataDir, lowMark) != nil }
	free := disk.Free(x.machine.Config.DataDir)
	before, due := x.machine.growth.due(actor, free)
	if was == borrowing && low() { // There is no time to measure.
		return outgrown
	} else if !due {
		return was
	}
	var now usage
	filling := func() bool {
		now = x.usage()
		return now.fillingSince(before)
	}
	state := within
	if filling() {
		workspace.Shed(append(x.larger(now), x.machine.holdings(actor)...), filling)
		if filling() {
			state = borrowing
		}
	}
	if state == borrowing && (low() || x.machine.growth.othersRun(actor)) {
		return outgrown
	}
	// Files that came while it was measured may be missing from the count, and would seem to be another's.
	if state != within || !fellFar(free, now.free) {
		x.machine.growth.note(actor, now, state)
	}
	return state
}

// fellFar reports whether the free space has fallen by an eighth.
func fellFar(was, now disk.Amount) bool {
	return disk.Amount{Bytes: was.Bytes / 8 * 7, Inodes: was.Inodes / 8 * 7}.Exceeds(now)
}

// larger returns anybody's checkouts and homes that each have more than a usage, of what that is short of.
// What one actor has borrowed and left behind must not get another's task stopped.
func (x *execution) larger(than usage) []workspace.Holding {
	return slices.DeleteFunc(x.machine.holdings(workspace.AnyActor), func(h workspace.Holding) bool {
		size := workspace.Measure(h.Dir)
		if than.has.Bytes > than.free.Bytes {
			return size.Bytes <= than.has.Bytes
		}
		return size.Inodes <= than.has.Inodes
	})
}

func (x *execution) usage() usage {
	has := workspace.Measure(x.setting.private)
	for _, h := range x.machine.holdings(x.inputs.Source.Actor) {
		has = has.Plus(workspace.Measure(h.Dir))
	}
	return usage{has, disk.Free(x.machine.Config.DataDir)}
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

// growth has an account for each actor.
type growth struct {
	mu     sync.Mutex
	actors map[string]*account
}

type account struct {
	within   usage       // when it was last found within its share, with the most that has been free since
	measured disk.Amount // the most that has been free since it was last measured
	running  int
}

// due returns the actor's last usage within its share, and whether it is time to measure again.
func (g *growth) due(actor string, free disk.Amount) (usage, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	most := func(a disk.Amount) disk.Amount {
		return disk.Amount{Bytes: max(a.Bytes, free.Bytes), Inodes: max(a.Inodes, free.Inodes)}
	}
	a := g.actors[actor]
	a.within.free, a.measured = most(a.within.free), most(a.measured)
	return a.within, fellFar(a.measured, free)
}

func (g *growth) knows(actor string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.actors[actor] != nil
}

// note records a measurement.
func (g *growth) note(actor string, u usage, state standing) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.actors == nil {
		g.actors = map[string]*account{}
	}
	if g.actors[actor] == nil {
		g.actors[actor] = &account{}
	}
	a := g.actors[actor]
	a.measured = u.free
	if state == within {
		a.within = u
	}
}

// count adds to the number of an actor's running tasks.
func (g *growth) count(actor string, tasks int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.actors[actor].running += tasks
}

func (g *growth) othersRun(actor string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for name, a := range g.actors {
		if name != actor && a.running > 0 {
			return true
		}
	}
	return false
}
