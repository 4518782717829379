package reach

import (
	"cmp"
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// Common returns what both a and b allow, with the lower of each limit.
//
// An entry that only one of them names could mean more than the other's wider entry does: a host's name
// may have a private address, and a path may go through a symlink. So the result marks such entries, in
// PublicOnly and Beneath, and the worker gives them no more than the wider entry would get.
func Common(a, b events.Grants) events.Grants {
	both := events.Grants{
		Env: shared(a.Env, b.Env), Secrets: shared(a.Secrets, b.Secrets),
		Unconfined: a.Unconfined && b.Unconfined, Limits: lower(a.Limits, b.Limits),
	}
	// With no sandbox a process reaches all else that the other side may name.
	if a.Unconfined && !b.Unconfined {
		a = b
	} else if b.Unconfined && !a.Unconfined {
		b = a
	}
	both.Listen, both.Sockets, both.GitWrite = shared(a.Listen, b.Listen), shared(a.Sockets, b.Sockets), a.GitWrite && b.GitWrite
	both.Network = allowedByBoth(a, b, slices.Concat(a.Network, b.Network), reachesHost)
	both.Write = allowedByBoth(a, b, slices.Concat(a.Write, b.Write), writes)
	both.Read = allowedByBoth(a, b, slices.Concat(a.Read, b.Read), reads)
	both.Read = slices.DeleteFunc(both.Read, func(entry string) bool { return writes(a, entry) && writes(b, entry) })
	for _, entry := range both.Network {
		if d, _ := wire.ParseDestination(entry); !d.Wildcard() && (!namesHost(a, entry) || !namesHost(b, entry)) {
			both.PublicOnly = append(both.PublicOnly, entry)
		}
	}
	markPaths(&both, a)
	markPaths(&both, b)
	return both
}

func shared[T comparable](a, b []T) (both []T) {
	for _, entry := range a {
		if slices.Contains(b, entry) {
			both = append(both, entry)
		}
	}
	return both
}

func allowedByBoth(a, b events.Grants, entries []string, allows func(events.Grants, string) bool) (both []string) {
	for _, entry := range entries {
		if allows(a, entry) && allows(b, entry) && !slices.Contains(both, entry) {
			both = append(both, entry)
		}
	}
	return both
}

// namesHost reports whether the grants reach a host at any address, and not only at public ones.
func namesHost(g events.Grants, entry string) bool {
	return slices.ContainsFunc(g.Network, func(own string) bool {
		d, _ := wire.ParseDestination(own) // A malformed entry covers nothing.
		return !d.Wildcard() && !slices.Contains(g.PublicOnly, own) && coversHost(own, entry)
	})
}

// markPaths notes, for each path of both, the outermost path of one side below which it may follow no symlink.
// That is any path above it that the side writes, and any that alone lets the side have it.
func markPaths(both *events.Grants, side events.Grants) {
	mark := func(entries, named []string) {
		for _, entry := range entries {
			above := side.Write
			if !slices.ContainsFunc(named, func(own string) bool { return samePath(own, entry) }) {
				above = slices.Concat(side.Write, side.Read)
			}
			for _, own := range slices.Concat(above, named) {
				if samePath(own, entry) || slices.Contains(above, own) && coversPath(own, entry) {
					markBeneath(both, entry, cmp.Or(side.Beneath[own], own))
				}
			}
		}
	}
	mark(both.Read, slices.Concat(side.Read, side.Write))
	mark(both.Write, side.Write)
	mark(both.Sockets, side.Sockets)
}

func markBeneath(g *events.Grants, entry, above string) {
	if depth(above) >= depth(cmp.Or(g.Beneath[entry], entry)) {
		return
	}
	if g.Beneath == nil {
		g.Beneath = map[string]string{}
	}
	g.Beneath[entry] = above
}

func lower(a, b events.Limits) events.Limits {
	least := func(x, y int64) int64 { return min(cmp.Or(x, y), cmp.Or(y, x)) } // Zero is no limit.
	return events.Limits{
		TimeoutMS: least(a.TimeoutMS, b.TimeoutMS), MemoryBytes: least(a.MemoryBytes, b.MemoryBytes),
		Processes: least(a.Processes, b.Processes), TempBytes: least(a.TempBytes, b.TempBytes),
		OutputBytes: least(a.OutputBytes, b.OutputBytes),
	}
}
