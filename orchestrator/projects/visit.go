package projects

import (
	"cmp"
	"context"
	"errors"
	"slices"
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
	fileErr error // runclerk.toml is broken, so nothing may be listed or run

	snapshot atomic.Value // the last one, as a string, that was found to have this config

	mu       sync.Mutex
	policies map[policy.Mode]*policy.Policy
	trustSeq uint64 // the trust that was last found to cover it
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
	TrustSeq   uint64 // the event that trusts the config, or zero

	cached *inspection
}

func (v *Visit) use(found *inspection, trustSeq uint64) {
	v.cached, v.TrustSeq = found, trustSeq
	v.ProjectConfig, v.Digests, v.PolicyFile = found.config, found.files, found.file
}

func newInspection(id string, config *wire.ProjectConfig) *inspection {
	p := &inspection{id: id, config: config, file: new(policy.File), policies: map[policy.Mode]*policy.Policy{}}
	for _, f := range config.Files {
		p.files = append(p.files, f.File)
		if f.Path == wire.PolicyFile {
			p.file, p.fileErr = policy.ParseFile(f.Content)
		}
	}
	return p
}

// visit asks a worker how a project's config stands. Only trusted config is evaluated.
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
		v.use(cached, svc.trustOf(cached))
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

// awaitsEvaluation reports whether the config has turned out to be trusted, and was read without running its code.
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
		v.use(fresh, svc.trustOf(fresh))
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
		v.Policy, err = v.policyFor(v.TrustSeq > 0)
	}
	return v, err
}

// Evaluable returns the digest of the config if its code may run, and otherwise nothing.
func (v Visit) Evaluable() string {
	if v.TrustSeq == 0 || v.Source.Safe {
		return ""
	}
	return v.Digest
}

// policyFor applies the caller's mode, or else that of the project's settings once they are trusted.
func (v Visit) policyFor(trusted bool) (*policy.Policy, error) {
	setting := v.Source.Env["TASK_MCP_MODE"]
	if trusted {
		setting = cmp.Or(setting, v.Mode)
	}
	mode, err := policy.ParseMode(setting)
	if err := cmp.Or(v.cached.fileErr, err); err != nil {
		return nil, err
	}
	v.cached.mu.Lock()
	defer v.cached.mu.Unlock()
	if v.cached.policies[mode] == nil {
		v.cached.policies[mode] = policy.New(&v.Catalog, v.PolicyFile, mode)
	}
	return v.cached.policies[mode], nil
}

// trusts returns a project's trusted configs, oldest first. The caller must not change them.
func (svc *Service) trusts(project string) (trusts []trust) {
	svc.Core.Read(func(core.Reader) { trusts = svc.Trusts.byProject[project] })
	return trusts
}

// trustOf returns the event that trusts a project's config, or zero.
func (svc *Service) trustOf(p *inspection) uint64 {
	trusts := svc.trusts(p.config.Project)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range slices.Backward(trusts) {
		if t.seq == p.trustSeq || t.Config == p.config.Digest || policy.Covers(t.Files, p.files) {
			p.trustSeq = t.seq
			return t.seq
		}
	}
	return 0
}

func (v Visit) info() wire.ProjectInfo {
	info := wire.ProjectInfo{Project: v.Project, Workdir: v.Root, Mode: string(policy.AgentOnly), Trusted: v.TrustSeq > 0, Justfile: v.Justfile, Snapshot: v.Source.Snapshot}
	if v.Policy != nil {
		info.Mode = string(v.Policy.Mode)
	}
	return info
}
