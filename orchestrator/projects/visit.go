package projects

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/core"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/orchestrator/spending"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// maxInspections bounds those of one visit, since the files can change between any two.
const maxInspections = 3

// An inspection is what a worker found in a source, with what follows from it. Requests share it for
// as long as the worker says that the files are the same.
type inspection struct {
	id      string
	config  *wire.ProjectConfig
	files   []events.File
	file    *policy.File
	fileErr error // runclerk.toml is broken

	snapshot atomic.Value // the last one, as a string, that was found to have this config

	mu          sync.Mutex
	policies    map[policyKey]*policy.Policy
	standing    standing
	latestTrust uint64 // the project's, when standing was worked out
}

// A Visit is a project as one request finds it. The config is nil if no worker could say how it stands.
// Other requests share what the fields point to, so nobody may change that.
type Visit struct {
	*wire.ProjectConfig
	Digests    []events.File // the config's files, without their content
	PolicyFile *policy.File  // runclerk.toml
	Source     wire.Source   // as a worker may be given it
	Policy     *policy.Policy
	Git        events.Git
	TrustSeq   uint64 // the event under whose trust work may start, or zero
	// Baseline is set if the config was edited since that event, and work goes on within what it trusted.
	Baseline *policy.Baseline

	cached       *inspection
	trustedFiles []events.File // of that event
}

func (v *Visit) use(found *inspection, s standing) {
	v.cached, v.TrustSeq, v.Baseline, v.trustedFiles = found, s.trust.seq, s.baseline, nil
	if s.trust.Trusted != nil {
		v.trustedFiles = s.trust.Files
	}
	v.ProjectConfig, v.Digests, v.PolicyFile = found.config, found.files, found.file
}

func newInspection(id string, config *wire.ProjectConfig) *inspection {
	p := &inspection{id: id, config: config, file: new(policy.File), policies: map[policyKey]*policy.Policy{}}
	for _, f := range config.Files {
		p.files = append(p.files, f.File)
		if f.Path == wire.PolicyFile {
			p.file, p.fileErr = policy.ParseFile(f.Content)
		}
	}
	return p
}

// visit asks a worker how a project's config stands. It is evaluated only if [Visit.Evaluable] says so.
func (svc *Service) visit(ctx context.Context, c access.Caller, source wire.Source, git bool) (v Visit, err error) {
	if svc.Store.Fault != nil {
		return v, svc.Store.Fault
	}
	if v.Source, err = svc.Snapshots.Locate(ctx, c, source); err != nil {
		return v, err
	}
	key, remote := v.Source.Key(), v.Source.Remote()
	cached, found := svc.cache.Get(key)
	if found {
		v.use(cached, svc.standingOf(cached, v.Source.ForShell))
	} else if remote {
		if err := svc.Spending.Spend(c.Actor, store.Cost{Log: spending.ProjectBytes}); err != nil {
			return Visit{}, err
		}
	}
	v.Git = v.Source.Git
	// A snapshot never changes, so what is known of one needs no worker to confirm it.
	current := found && remote && cached.snapshot.Load() == v.Source.Snapshot
	for range maxInspections {
		if current && !v.awaitsEvaluation() {
			break
		}
		if err := svc.inspect(ctx, &v, git); err != nil {
			return Visit{}, err
		}
		svc.cache.Add(key, v.cached)
		current = true
	}
	return v, nil
}

// awaitsEvaluation reports whether the config may be evaluated, and was read without running its code.
func (v Visit) awaitsEvaluation() bool { return v.Evaluable() != "" && !v.Evaluated }

func (svc *Service) inspect(ctx context.Context, v *Visit, git bool) error {
	remote := v.Source.Remote()
	ask := wire.Inspect{Source: v.Source, Git: git && !remote}
	if v.cached != nil {
		ask.Have, ask.Trusted = v.cached.id, v.Evaluable()
	}
	found, err := svc.Workers.Inspect(ctx, ask)
	if err != nil {
		return err
	}
	if !remote {
		v.Git = found.Git
	}
	if config := found.Config; config != nil {
		if remote {
			if err := adopt(config, v.Source); err != nil {
				return err
			}
		}
		fresh := newInspection(found.ID, config)
		v.use(fresh, svc.standingOf(fresh, v.Source.ForShell))
	} else if v.cached == nil {
		return errors.New("the worker sent no config")
	}
	v.cached.snapshot.Store(v.Source.Snapshot)
	return nil
}

// adopt names a remote project as its caller knows it, and checks that the bytes that a reviewer
// would be shown are the ones that their trust would be of.
func adopt(config *wire.ProjectConfig, source wire.Source) error {
	if config.Justfile != "" {
		config.Justfile = source.Dir + strings.TrimPrefix(config.Justfile, config.Root)
	}
	config.Project, config.Root = source.Project, source.Dir
	var files []events.File
	for _, f := range config.Files {
		files = append(files, f.File)
		if f.Role != events.RoleData && f.Digest != events.Hash(f.Content) {
			return errors.New("the worker sent config that does not match its digest")
		}
	}
	config.Digest = events.ConfigDigest(files)
	return nil
}

// Open visits a project and reads its policy. With git set, it also learns the folder's commit.
func (svc *Service) Open(ctx context.Context, c access.Caller, source wire.Source, git bool) (Visit, error) {
	v, err := svc.visit(ctx, c, source, git)
	if err == nil {
		v.Policy, err = v.policyInForce()
	}
	return v, err
}

// trusts returns a project's trusted configs, oldest first. The caller must not change them.
func (svc *Service) trusts(project string) (trusts []trust) {
	svc.Core.Read(func(core.Reader) { trusts = svc.Trusts.byProject[project] })
	return trusts
}

func (v Visit) info() wire.ProjectInfo {
	info := wire.ProjectInfo{Project: v.Project, Workdir: v.Root, Mode: string(policy.AgentOnly), Trusted: v.Reviewed(), Justfile: v.Justfile, Snapshot: v.Source.Snapshot}
	info.Waiting = v.waiting()
	if v.Policy != nil {
		info.Mode, info.ExecOpen = string(v.Policy.Mode), v.TrustSeq > 0 && v.Policy.File.Exec != nil
	}
	return info
}
