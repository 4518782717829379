package workspace

import (
	"context"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
)

// A status is what `git status` says, as far as the record needs it. Paths start at the top of the
// working tree, and those of folders end in a slash.
type status struct {
	events.Git
	staged    bool   // the index differs from the commit
	modified  string // a tracked file that differs from the index, if any does
	untracked string // a file or a repository that is neither tracked nor ignored, if any is
	ignored   []string
}

// everyPath has a status name each untracked file, and each path that an ignore rule matches.
var everyPath = []string{"--untracked-files=all", "--ignored=matching"}

// onlyPaths is [everyPath] for a part of the tree.
func onlyPaths(names ...string) []string {
	args := slices.Concat(everyPath, []string{"--"})
	for _, name := range names {
		args = append(args, ":(literal)"+strings.TrimSuffix(name, "/"))
	}
	return args
}

// GitStatus asks git, once, which commit a working tree is on and whether it is dirty.
func GitStatus(ctx context.Context, git files.Git) events.Git {
	s, err := askStatus(ctx, git, ".")
	if err != nil {
		return assumeDirty(ctx, git)
	}
	return s.Git
}

// assumeDirty returns the state of a tree that git cannot compare, as when a filter fails.
func assumeDirty(ctx context.Context, git files.Git) events.Git {
	out, err := git(ctx, ".", "rev-parse", "--verify", "HEAD")
	if err != nil {
		return events.Git{}
	}
	return events.Git{Commit: strings.TrimSpace(string(out)), Dirty: true}
}

func askStatus(ctx context.Context, git files.Git, dir string, more ...string) (status, error) {
	// A person may have git keep quiet about untracked files or submodules. They count all the same,
	// and only a setting, not a flag, reaches the git that looks into a submodule.
	out, err := git(ctx, dir, append([]string{
		"-c", "status.showUntrackedFiles=normal", "-c", "diff.ignoreSubmodules=none", "--no-optional-locks",
		"status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules=none",
	}, more...)...)
	if err != nil {
		return status{}, err
	}
	var s status
	changed := false
	for line := range strings.SplitSeq(string(out), "\x00") {
		kind, rest, _ := strings.Cut(line, " ")
		switch kind {
		case "":
		case "#":
			if commit, ok := strings.CutPrefix(rest, "branch.oid "); ok && commit != "(initial)" {
				s.Commit = commit
			}
		case "!":
			s.ignored = append(s.ignored, rest)
		case "?":
			changed, s.untracked = true, rest
		default:
			changed = true
			s.noteChange(kind, rest)
		}
	}
	s.Dirty = changed && s.Commit != ""
	return s, nil
}

// noteChange reads a line about a tracked file. An ordinary change is of kind 1, and has the fields
// XY, SUBMODULE, five more and PATH. X is a dot unless the change is staged, and SUBMODULE starts with N for a file.
func (s *status) noteChange(kind, line string) {
	fields := strings.SplitN(line, " ", 8)
	switch {
	case kind != "1" || len(fields) < 8 || !strings.HasPrefix(fields[0], "."):
		s.staged = true
	case s.modified == "" && strings.HasPrefix(fields[1], "N"):
		s.modified = fields[7]
	}
}
