// Package reach compares grants: whether one set is within another, and what two sets have in common.
// It reads only their text. Package policy decides with it, and workers use it to tell which
// executions may share a sandbox.
package reach

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// Within reports whether outer covers every grant of inner. It does not compare their limits.
// A host's name may have a private address, so a wildcard covers only one that inner keeps to public addresses.
func Within(inner, outer events.Grants) bool {
	mayBePrivate := func(entry string) bool { return namesHost(inner, entry) && !namesHost(outer, entry) }
	return len(Beyond(inner, outer)) == 0 && (outer.Unconfined || !slices.ContainsFunc(inner.Network, mayBePrivate))
}

// NamesPaths reports whether outer itself names each path of inner, apart from those that inner keeps beneath another.
// A path that only lies below one of outer's may be a symlink to somewhere else.
func NamesPaths(inner, outer events.Grants) bool {
	named := func(entries, others []string) bool {
		return !slices.ContainsFunc(entries, func(entry string) bool {
			path := cmp.Or(inner.Beneath[entry], entry)
			return !slices.ContainsFunc(others, func(other string) bool { return samePath(other, entry) || samePath(other, path) })
		})
	}
	return outer.Unconfined || named(inner.Write, outer.Write) && named(inner.Read, slices.Concat(outer.Read, outer.Write))
}

// Beyond returns the grants of inner that outer does not cover, each as its key and its value.
//
// It reads only the grants' text, so it cannot know where a symlink or a host's name leads. To give an
// execution grants that nobody has reviewed, use [Common], which has the worker check that.
func Beyond(inner, outer events.Grants) (beyond []string) {
	add := func(key string, entries []string) {
		for _, entry := range entries {
			beyond = append(beyond, key+" "+entry)
		}
	}
	add("env", without(inner.Env, outer.Env))
	add("secrets", without(inner.Secrets, outer.Secrets))
	if outer.Unconfined {
		return beyond
	}
	add("network", uncovered(inner.Network, func(entry string) bool { return reachesHost(outer, entry) }))
	add("read", uncovered(inner.Read, func(entry string) bool { return reads(outer, entry) }))
	add("write", uncovered(inner.Write, func(entry string) bool { return writes(outer, entry) }))
	add("sockets", without(inner.Sockets, outer.Sockets))
	for _, port := range without(inner.Listen, outer.Listen) {
		beyond = append(beyond, "listen "+strconv.Itoa(int(port)))
	}
	if inner.GitWrite && !outer.GitWrite {
		beyond = append(beyond, "git write")
	}
	if inner.Unconfined {
		beyond = append(beyond, "sandbox off")
	}
	return beyond
}

func uncovered[T any](entries []T, covered func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(entries), covered)
}

func without[T comparable](entries, others []T) []T {
	return uncovered(entries, func(entry T) bool { return slices.Contains(others, entry) })
}

func reachesHost(g events.Grants, entry string) bool {
	return slices.ContainsFunc(g.Network, func(own string) bool { return coversHost(own, entry) })
}

func reads(g events.Grants, entry string) bool {
	return deepest(g.Read, entry) > 0 || deepest(g.Write, entry) > 0
}

// writes follows the sandbox, where the deeper of two paths decides.
func writes(g events.Grants, entry string) bool {
	return deepest(g.Write, entry) >= max(1, deepest(g.Read, entry))
}

// deepest returns the depth of the deepest path that covers entry, or zero if none does.
func deepest(paths []string, entry string) (most int) {
	for _, own := range paths {
		if coversPath(own, entry) {
			most = max(most, depth(own))
		}
	}
	return most
}

func depth(path string) int { return len(pathNames(path)) }

func samePath(a, b string) bool { return slices.Equal(pathNames(a), pathNames(b)) }

// coversHost compares two network entries. A wildcard reaches only public addresses, so it covers
// no address, no name of this machine, and not the registries, which may be private.
func coversHost(outer, inner string) bool {
	wide, wideErr := wire.ParseDestination(outer)
	narrow, narrowErr := wire.ParseDestination(inner)
	if wideErr != nil || narrowErr != nil {
		return false
	}
	if wide.Registries || narrow.Registries {
		return wide == narrow
	}
	_, notAddress := netip.ParseAddr(narrow.Host)
	if wide.Wildcard() && (notAddress == nil || narrow.Loopback()) {
		return false
	}
	return wide.Covers(narrow)
}

// coversPath reports whether a granted path is another, or lies above it. The project's root covers
// nothing below it, since it opens no protected file. Neither does "/", below which a sandbox has
// folders of its own.
func coversPath(outer, inner string) bool {
	wide, narrow := pathNames(outer), pathNames(inner)
	if len(wide) > len(narrow) || !slices.Equal(wide, narrow[:len(wide)]) {
		return false
	}
	below := narrow[len(wide):]
	return len(below) == 0 || (len(wide) > 1 || wide[0] == "~") && !slices.Contains(below, "..")
}

// pathNames splits a granted path. The first name says where it starts: "/", "~", or "." for the project.
func pathNames(entry string) []string {
	start := "."
	if entry == "~" || strings.HasPrefix(entry, "~/") || strings.HasPrefix(entry, "/") {
		start, entry = entry[:1], entry[1:]
	}
	names := slices.DeleteFunc(strings.Split(entry, "/"), func(name string) bool { return name == "" || name == "." })
	return append([]string{start}, names...)
}
