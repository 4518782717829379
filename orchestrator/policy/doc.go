// Package policy decides what may run, with which arguments and which grants: trust, the
// allow-list, the argument rules and runclerk.toml. It is pure: it does no I/O and keeps no state.
package policy
