package projects

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// lastTrust returns the config that an untrusted project was last trusted with, or nil.
func (svc *Service) lastTrust(v Visit) *events.Trusted {
	if trusts := svc.trusts(v.Project); !v.Reviewed() && len(trusts) > 0 {
		return trusts[len(trusts)-1].Trusted
	}
	return nil
}

// changedPaths returns the files that define tasks and differ between two configs.
func changedPaths(before, now []events.File) (paths []string) {
	count := map[events.File]int{}
	for _, f := range slices.Concat(before, now) {
		count[f]++
	}
	for f, n := range count {
		if n == 1 && f.Role != events.RoleData {
			paths = append(paths, f.Path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Untrusted returns the refusal for config that a person has yet to trust.
func (svc *Service) Untrusted(v Visit) error {
	const shown = 12
	what := "is not trusted"
	var before []events.File
	if last := svc.lastTrust(v); last != nil {
		what, before = "is not trusted as it is now: it has changed since it was", last.Files
	}
	paths := changedPaths(before, v.Digests)
	if len(paths) > shown {
		paths = append(paths[:shown], fmt.Sprintf("and %d more", len(paths)-shown))
	}
	if len(paths) > 0 {
		what += ". Files to review: " + strings.Join(paths, ", ")
	}
	name := v.Root
	if v.Source.Remote() {
		name = v.Project
	}
	return wire.Errorf(wire.Untrusted, "the config of %s %s. Nothing was run. %s", name, what, svc.askForReview(v))
}

func (svc *Service) askForReview(v Visit) string {
	if v.Source.Remote() {
		return "Ask the user to have a reviewer run: " + v.Source.TrustCommand(v.Root) + svc.orInConsole()
	}
	return "Ask the user to review it in their own terminal with: " + v.Source.TrustCommand(v.Root)
}

// Trust records that a person accepts a config, if that is still the one that they reviewed.
func (svc *Service) Trust(ctx context.Context, c access.Caller, cmd wire.Trust) (info wire.ProjectInfo, err error) {
	v, err := svc.visitToReview(ctx, c, cmd.Source)
	if err != nil {
		return info, err
	}
	if v.Digest != cmd.Config {
		return info, wire.Errorf(wire.Conflict, "the config of %s changed while it was being reviewed, so nothing was trusted: run `runclerk trust` again", v.Root)
	}
	info = v.info()
	if info.Trusted {
		return info, svc.NarrowSessions(ctx, v)
	}
	trusted := &events.Trusted{Dir: v.Root, Config: v.Digest, Files: v.Digests, Snapshot: v.Source.Snapshot, Policy: v.PolicyFile.Stored()}
	if !cmd.All {
		summary, err := svc.summarizeConfig(ctx, v)
		if err != nil {
			return info, err
		}
		for _, change := range summary.Rest {
			trusted.Omitted = append(trusted.Omitted, change.Path())
		}
	}
	if _, err := events.Encode(trusted); err != nil {
		return info, wire.Errorf(wire.LimitExceeded, "%s has too many config files (%d): %v", v.Root, len(v.Digests), err)
	}
	if err := svc.Store.Room(store.Command); err != nil {
		return info, err
	}
	if err := svc.Store.Private.SaveConfig(ctx, v.Digest, withoutSecrets(v.Files, v.Catalog.Steering)); err != nil {
		return info, err
	}
	info.Trusted, info.Waiting, info.ExecOpen = true, "", v.PolicyFile.Exec != nil
	err = svc.Core.Decide(store.Command, func(s *schedule.State, now time.Time) error {
		if err := svc.Snapshots.ClaimName(s, now, c.Actor, v.Source); err != nil {
			return err
		}
		return s.Record(now, c.Actor, v.Project, trusted)
	})
	if err != nil {
		return info, err
	}
	return info, svc.NarrowSessions(ctx, v)
}

// Untrust withdraws a project's trust, and returns how it stood before.
func (svc *Service) Untrust(ctx context.Context, c access.Caller, source wire.Source) (wire.ProjectInfo, error) {
	info := wire.ProjectInfo{Project: source.Project, Workdir: source.Project}
	if source.Named() { // On a team server this must work with no worker, and with no snapshot.
		if err := svc.Snapshots.CheckName(c, source); err != nil {
			return info, err
		}
	} else {
		source.Safe = true // A person who withdraws trust wants none of the project's code run.
		v, err := svc.visit(ctx, c, source, false)
		if err != nil {
			return info, err
		}
		info = v.info()
	}
	err := svc.Core.Decide(store.Outcome, func(s *schedule.State, now time.Time) error {
		info.Trusted = svc.Trusts.Any(info.Project)
		if info.Trusted {
			s.Untrust(now, c.Actor, info.Project)
		}
		return nil
	})
	if err != nil || source.Named() {
		return info, err
	}
	return info, svc.narrowSessions(ctx, source, wire.NarrowSessions{Project: info.Project})
}

func (svc *Service) orInConsole() string {
	if svc.ReviewURL == "" {
		return ""
	}
	return " (or open " + svc.ReviewURL + ")"
}
