package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/orchestrator/schedule"
)

const (
	maxProjects = 256
	// inspectTimeout is generous: the first listing of a large mise project evaluates every template.
	inspectTimeout = 3 * time.Minute
)

// A project is one inspection of a source, with what follows from it. It is shared for as long as
// the worker says that the files are the same.
type project struct {
	inspection string
	*wire.ProjectConfig
	files   []events.File
	file    *policy.File
	fileErr error // runclerk.toml is broken, so nothing may be listed or run

	mu       sync.Mutex
	policies map[policy.Mode]*policy.Project
	trustSeq uint64 // the trust that was last found to cover it
}

// A visit is a project as one request finds it.
type visit struct {
	*project
	source wire.Source
	worker wire.Peer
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
func (o *Orchestrator) visit(ctx context.Context, source wire.Source, git bool) (v visit, err error) {
	if o.Store.Fault != nil {
		return v, o.Store.Fault
	}
	v.source = source
	if v.worker, err = o.inspector(); err != nil {
		return v, err
	}
	key := source.Key()
	if v.project, _ = o.projects.Get(key); v.project != nil {
		v.trust = o.trustOf(v.project)
	}
	// A second round is needed when the first shows trusted config that has not been evaluated.
	for round := 0; round == 0 || round < 3 && v.trust > 0 && !source.Safe && !v.Evaluated; round++ {
		ask := wire.Inspect{Source: source, Git: git}
		if v.project != nil {
			ask.Have, ask.Trusted = v.inspection, v.evaluable()
		}
		found, err := askWorker(ctx, wire.OpInspect, v.worker, ask)
		if err != nil {
			return visit{}, err
		}
		if v.git = found.Git; found.Config != nil {
			v.project = newProject(found.ID, found.Config)
			v.trust = o.trustOf(v.project)
			o.projects.Add(key, v.project)
		} else if v.project == nil {
			return v, errors.New("the worker sent no config")
		}
	}
	return v, nil
}

// open is a visit to a project whose policy can be read.
func (o *Orchestrator) open(ctx context.Context, source wire.Source, git bool) (visit, error) {
	v, err := o.visit(ctx, source, git)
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

func (o *Orchestrator) inspector() (wire.Peer, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	session := o.state.Inspector()
	if session == "" {
		return wire.Peer{}, wire.Errorf(wire.Unavailable, "no worker is connected that can read this project")
	}
	return o.worker(session), nil
}

func askWorker[Req, Resp any](ctx context.Context, op wire.Op[Req, Resp], worker wire.Peer, req Req) (Resp, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	resp, err := op.Call(ctx, worker, req)
	if errors.Is(err, nats.ErrNoResponders) {
		err = wire.Errorf(wire.Unavailable, "the worker has gone: try again")
	}
	return resp, err
}

func (o *Orchestrator) trusts(project string) []schedule.Trust {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.state.Trusts(project)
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
	info := wire.ProjectInfo{Project: v.Project, Workdir: v.Root, Mode: string(policy.AgentOnly), Trusted: v.trust > 0, Justfile: v.Justfile}
	if v.policy != nil {
		info.Mode = string(v.policy.Mode)
	}
	return info
}
