package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/tree"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/store"
)

const maxProjects = 256

// A project is one inspection of a source, with what follows from it. It is shared for as long as
// the worker says that the files are the same.
type project struct {
	inspection string
	*wire.ProjectConfig
	files   []events.File
	file    *policy.File
	fileErr error // runclerk.toml is broken, so nothing may be listed or run

	snapshot atomic.Value // the last one, as a string, that was found to have this config

	mu       sync.Mutex
	policies map[policy.Mode]*policy.Project
	trustSeq uint64 // the trust that was last found to cover it
}

// A visit is a project as one request finds it.
type visit struct {
	*project
	source wire.Source
	policy *policy.Project
	git    events.Git
	trust  uint64 // the event that trusts it, or zero
}

func newProject(id string, config *wire.ProjectConfig) *project {
	p := &project{inspection: id, ProjectConfig: config, file: new(policy.File), policies: map[policy.Mode]*policy.Project{}}
	for _, f := range config.Files {
		p.files = append(p.files, f.File)
		if f.Path == wire.PolicyFile {
			p.file, p.fileErr = policy.ParseFile(f.Content)
		}
	}
	return p
}

// visit asks a worker how a project's config stands. Only trusted config is evaluated.
func (o *Orchestrator) visit(ctx context.Context, c access.Caller, source wire.Source, git bool) (v visit, err error) {
	if o.Store.Fault != nil {
		return v, o.Store.Fault
	}
	if v.source, err = o.locate(ctx, c, source); err != nil {
		return v, err
	}
	key := v.source.Key()
	if v.project, _ = o.projects.Get(key); v.project != nil {
		v.trust = o.trustOf(v.project)
	}
	if v.project == nil && v.source.Snapshot != "" {
		if err := o.spend(c.Actor, store.Cost{Log: projectBytes}); err != nil {
			return visit{}, err
		}
	}
	// A snapshot never changes, so what is known of one needs no worker to confirm it.
	v.git = v.source.Git
	known := v.project != nil && v.source.Snapshot != "" && v.snapshot.Load() == v.source.Snapshot
	// A further round is needed when one shows trusted config that has not been evaluated.
	for round := 0; round == 0 && !known || round < 3 && v.evaluable() != "" && !v.Evaluated; round++ {
		if err := o.inspect(ctx, &v, git); err != nil {
			return visit{}, err
		}
		o.projects.Add(key, v.project)
	}
	return v, nil
}

func (o *Orchestrator) inspect(ctx context.Context, v *visit, git bool) error {
	remote := v.source.Snapshot != ""
	ask := wire.Inspect{Source: v.source, Git: git && !remote}
	if v.project != nil {
		ask.Have, ask.Trusted = v.inspection, v.evaluable()
	}
	found, err := o.leases.Inspect(ctx, ask)
	if err != nil {
		return err
	}
	if !remote {
		v.git = found.Git
	}
	if config := found.Config; config != nil {
		if remote {
			if err := adopt(config, v.source); err != nil {
				return err
			}
		}
		v.project = newProject(found.ID, config)
		v.trust = o.trustOf(v.project)
	} else if v.project == nil {
		return errors.New("the worker sent no config")
	}
	v.snapshot.Store(v.source.Snapshot)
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
		if files = append(files, f.File); f.Role != events.RoleData && f.Digest != tree.Sum(f.Content) {
			return errors.New("the worker sent config that does not match its digest")
		}
	}
	config.Digest = tree.Digest(files)
	return nil
}

// open is a visit to a project whose policy can be read.
func (o *Orchestrator) open(ctx context.Context, c access.Caller, source wire.Source, git bool) (visit, error) {
	v, err := o.visit(ctx, c, source, git)
	if err == nil {
		v.policy, err = v.policyFor(v.trust > 0)
	}
	return v, err
}

// evaluable returns the digest of the config if its code may run, and otherwise nothing.
func (v visit) evaluable() string {
	if v.trust == 0 || v.source.Safe {
		return ""
	}
	return v.Digest
}

// policyFor applies the caller's mode, or else that of the project's settings once they are trusted.
func (v visit) policyFor(trusted bool) (*policy.Project, error) {
	setting := v.source.Env["TASK_MCP_MODE"]
	if trusted {
		setting = cmp.Or(setting, v.Mode)
	}
	mode, err := policy.ParseMode(setting)
	if err = cmp.Or(v.fileErr, err); err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.policies[mode] == nil {
		v.policies[mode] = policy.NewProject(&v.Catalog, v.file, mode)
	}
	return v.policies[mode], nil
}

func (o *Orchestrator) trusts(project string) []schedule.Trust {
	state := o.core.Lock()
	defer o.core.Unlock()
	return state.Trusts(project)
}

// trustOf returns the event that trusts a project's config, or zero.
func (o *Orchestrator) trustOf(p *project) uint64 {
	trusts := o.trusts(p.Project)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range slices.Backward(trusts) {
		if t.Seq == p.trustSeq || t.Config == p.Digest || policy.Covers(t.Files, p.files) {
			p.trustSeq = t.Seq
			return t.Seq
		}
	}
	return 0
}

func (v visit) info() wire.ProjectInfo {
	info := wire.ProjectInfo{Project: v.Project, Workdir: v.Root, Mode: string(policy.AgentOnly), Trusted: v.trust > 0, Justfile: v.Justfile, Snapshot: v.source.Snapshot}
	if v.policy != nil {
		info.Mode = string(v.policy.Mode)
	}
	return info
}
