package schedule

import (
	"fmt"

	"github.com/runclerk/runclerk/events"
)

// A slot is for a task or an install, which keeps a core busy and then ends. Most shell commands end at once, and
// most of the others, such as dev servers, sit idle. In slots, a few of those would hold up everything else.
// So commands take no slot, and have a much wider bound of their own.
const (
	commandsPerSlot = 32
	// localCommands is the least bound in a person's own folders, where few slots only mean few builds at once.
	localCommands = 256
)

func takesSlot(req *events.Requested) bool { return req.Kind != events.KindExec }

// An owner is whoever must leave room for the commands of others: a session in a person's own folders, and an actor
// on a team's worker. The commands that name no session count as one.
type owner struct{ actor, session string }

func ownerOf(x *events.Execution) owner {
	if x.Requested.Remote() {
		return owner{actor: x.Actor}
	}
	return owner{x.Actor, x.Requested.Session}
}

// occupy counts an execution that starts on the worker, with 1, or that ends there, with -1.
func (w *worker) occupy(x *events.Execution, change int) {
	if takesSlot(x.Requested) {
		return
	}
	who := ownerOf(x)
	w.commands += change
	w.commandsOf[who] += change
	if w.commandsOf[who] == 0 {
		delete(w.commandsOf, who)
	}
}

// commandLimits returns how many commands like this one a worker runs at once: in all, and of one owner.
func (w *worker) commandLimits(req *events.Requested) (all, each int) {
	all = commandsPerSlot * w.slots()
	if all > 0 && !req.Remote() {
		all = max(all, localCommands)
	}
	return all, all * 3 / 4
}

// takes reports whether a worker could start an execution now.
func (w *worker) takes(x *events.Execution) bool { return w.hasRoom(x) && w.suits(x.Requested) }

func (w *worker) hasRoom(x *events.Execution) bool {
	if takesSlot(x.Requested) {
		return w.hasFreeSlot()
	}
	all, each := w.commandLimits(x.Requested)
	return w.commands < all && w.commandsOf[ownerOf(x)] < each
}

func (w *worker) busySlots() int { return len(w.running) - w.commands }

func (w *worker) hasFreeSlot() bool { return w.busySlots() < w.slots() }

// crowded says which limit a queued command has met on each of the workers that suit it, or "" if one has room.
func crowded(x *events.Execution, suitable []*worker) (why string) {
	if takesSlot(x.Requested) {
		return ""
	}
	const next = "it starts when one ends; `runclerk history --status running` lists them, and `runclerk cancel` stops one"
	for _, w := range suitable {
		all, each := w.commandLimits(x.Requested)
		switch {
		case w.hasRoom(x):
			return ""
		case w.commands >= all:
			why = fmt.Sprintf("%d commands are running on %s, which is the limit: %s", all, w.name, next)
		case x.Requested.Remote():
			why = fmt.Sprintf("%s has %d commands running on %s, which is the limit for one actor: %s", x.Actor, each, w.name, next)
		default:
			why = fmt.Sprintf("its session has %d commands running, which is the limit for one: %s", each, next)
		}
	}
	return why
}
