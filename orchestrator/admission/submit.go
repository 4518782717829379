package admission

import (
	"context"
	"encoding/json"
	"maps"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/panics"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/orchestrator/projects"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/orchestrator/spending"
	"github.com/runclerk/runclerk/orchestrator/store"
)

const (
	maxKeyBytes    = 256
	maxClientBytes = 200
)

// A command is a request to start work, in the form that all kinds of execution share.
type command struct {
	wire.Submission
	name     string // "run", "exec" or "install"
	task     string
	asked    string // what was asked, in full, to compare commands that share a key
	content  map[string]string
	text     []byte // of a shell command
	shell    *wire.Shell
	rerunOf  string
	forShell bool // see [wire.Source]
	// untrusted, if set, returns the refusal in a project that is not trusted.
	untrusted func(projects.Visit) error
	// plan decides what to start, in a trusted project.
	plan func(context.Context, projects.Visit) (plan, error)
}

// A plan is an execution that policy allows, with the terms that policy gives it.
type plan struct {
	request  *events.Requested
	terms    policy.Terms
	tasks    []wire.Definition // what it runs, if a person must approve it
	installs []plan            // must come first
	// asShell has the worker read the project as it does for a shell command.
	asShell bool
}

// submit admits a command once, however often it is sent, and then looks at its execution.
func (svc *Service) submit(ctx context.Context, c access.Caller, cmd command) (wire.View, error) {
	if id, err := ulid.ParseStrict(cmd.ID); err != nil || id.String() != cmd.ID {
		return wire.View{}, wire.Errorf(wire.InvalidRequest, "a command needs a new ULID as its id")
	}
	if len(cmd.Key) > maxKeyBytes {
		return wire.View{}, wire.Errorf(wire.LimitExceeded, "the idempotency key is %d bytes, and the limit is %d: use a shorter one", len(cmd.Key), maxKeyBytes)
	}
	cmd.Source.ForShell = cmd.forShell
	if err := wire.CheckSession(cmd.Session); err != nil {
		return wire.View{}, err
	}
	cmd.Client = display.Clip(cmd.Client, maxClientBytes)
	id, err := svc.once("id "+c.Actor+" "+cmd.ID, func() (string, error) {
		known, err := svc.Store.History.Get(ctx, cmd.ID)
		if known.Status != "" && known.Actor != c.Actor {
			return "", wire.Errorf(wire.Conflict, "that id is taken: a command needs a new ULID")
		}
		if err != nil || known.Status != "" {
			return known.ID, err
		}
		v, err := svc.Projects.Open(ctx, c, cmd.Source, true)
		id := cmd.ID
		if err == nil && cmd.Key != "" {
			id, err = svc.admitByKey(ctx, c, v, cmd)
		} else if err == nil {
			err = svc.admit(ctx, c, v, cmd)
		}
		if err != nil {
			svc.refuse(c, v, cmd, err)
			svc.endClosedSessions(ctx, v, cmd, err)
		}
		return id, err
	})
	if err != nil {
		return wire.View{}, err
	}
	cmd.Look.ID = id
	return svc.Queries.LookAtNew(ctx, c, cmd.Look)
}

// once keeps two admissions of the same thing from overlapping. They share one outcome.
func (svc *Service) once(key string, admit func() (string, error)) (string, error) {
	id, err, _ := svc.admitting.Do(key, func() (any, error) { return panics.Call("admitting a command", admit) })
	return id.(string), err
}

// admitByKey returns the execution that an idempotency key stands for, and admits the command if there is none yet.
func (svc *Service) admitByKey(ctx context.Context, c access.Caller, v projects.Visit, cmd command) (string, error) {
	id, err := svc.once("key "+c.Actor+"\x00"+v.Project+"\x00"+cmd.Key, func() (string, error) {
		if x, err := svc.Store.History.ByKey(ctx, c.Actor, v.Project, cmd.Key); err != nil || x.Status != "" {
			return x.ID, err
		}
		return cmd.ID, svc.admit(ctx, c, v, cmd)
	})
	if err != nil || id == cmd.ID {
		return id, err
	}
	first, err := svc.Store.History.Get(ctx, id)
	if err != nil {
		return "", err
	}
	sameText, err := svc.sameText(ctx, first, cmd)
	if err != nil {
		return "", err
	}
	inputs, err := svc.Store.Private.Inputs(ctx, first.Requested.Inputs)
	if !sameText || first.Requested.Asked != events.Hash([]byte(cmd.asked)) || first.Requested.Dir != v.Root || err == nil && !maps.Equal(inputs.Content, cmd.content) {
		return "", wire.Errorf(wire.Conflict, "the idempotency key %q was used for a different command, execution %s: use a new key", cmd.Key, id)
	}
	return id, nil
}

// admit plans a command, and returns once its request is durable.
func (svc *Service) admit(ctx context.Context, c access.Caller, v projects.Visit, cmd command) error {
	if cmd.Source.Safe {
		return wire.Errorf(wire.SafeMode, "safe mode is on (MISE_SAFE or --safe), so nothing can be run or installed: restart the server without it")
	}
	if v.TrustSeq == 0 {
		if cmd.untrusted != nil {
			return cmd.untrusted(v)
		}
		return svc.Projects.Untrusted(v)
	}
	if err := svc.Store.Room(store.Command); err != nil {
		return err
	}
	p, err := cmd.plan(ctx, v)
	if err != nil {
		return err
	}
	p.request.Key, p.request.RerunOf = cmd.Key, cmd.rerunOf
	if cmd.Key != "" {
		p.request.Asked = events.Hash([]byte(cmd.asked))
	}
	inputs, err := svc.complete(ctx, v, cmd, p)
	if err != nil {
		return err
	}
	if p.request.Kind == events.KindExec {
		text, err := svc.prepareText(ctx, v, cmd, p.request, &inputs)
		if err != nil {
			return err
		}
		unstage := svc.Store.Texts.Stage(text)
		defer unstage()
	}
	var installs []*events.Requested
	cmd.content = nil
	for _, install := range p.installs {
		if _, err := svc.complete(ctx, v, cmd, install); err != nil {
			return err
		}
		installs = append(installs, install.request)
	}
	answered := svc.Workers.PingAhead(ctx, p.request)
	return svc.Core.Decide(store.Command, func(s *schedule.State, now time.Time) error {
		if err := svc.Names.ClaimName(s, now, c.Actor, v.Source); err != nil {
			return err
		}
		err := s.Request(now, c.Actor, cmd.ID, p.request, installs)
		if err == nil {
			s.Answered(now, answered)
			svc.Core.KeepInputs(cmd.ID, &inputs)
		}
		return err
	})
}

// complete records in a plan's request the inputs of the decision, and stores those that are private.
func (svc *Service) complete(ctx context.Context, v projects.Visit, cmd command, p plan) (inputs wire.Inputs, err error) {
	req := p.request
	v.Source.ForShell = v.Source.ForShell || p.asShell
	req.Project, req.Dir, req.Git = v.Project, v.Root, v.Git
	req.Client, req.Session = cmd.Client, cmd.Session
	req.Snapshot, req.Unsent = v.Source.Snapshot, v.Source.Unsent
	req.Config, req.TrustSeq, req.RunnerVersion = v.Digest, v.TrustSeq, v.Policy.RunnerVersion(req.Runner)
	req.Grants, req.Concurrency, req.Pool, req.Include = p.terms.Grants, p.terms.Concurrency, p.terms.Pool, v.Policy.Include()
	req.Unreviewed = p.terms.Unreviewed
	if p.terms.Waiting != "" {
		req.Waiting = p.terms.Waiting + ". A person reviews it with: " + v.Source.TrustCommand(v.Root)
	}
	for _, f := range v.Digests {
		if f.Role == events.RoleData {
			req.DataFiles = append(req.DataFiles, f)
		}
	}
	inputs = wire.Inputs{Source: v.Source, Content: cmd.content, Tasks: p.tasks, Shared: sharedSandbox(v, cmd, p)}
	if v.Source.ForShell && !v.Source.Remote() {
		inputs.Source.Dir, inputs.Outside = v.Root, v.TrustedOutside()
	}
	if inputs.Passed, err = passed(req.Grants.Env, cmd.Passed); err != nil {
		return inputs, err
	}
	if p.terms.Approval != "" { // Set before the arguments are checked, since that check then gets no grants.
		req.Approval = &events.Approval{Reason: p.terms.Approval, Expires: time.Now().Add(svc.ApprovalTimeout).UTC().Truncate(time.Millisecond)}
	}
	if !wire.AllPlain(req.Args, inputs.Content) {
		if _, err := svc.Workers.CheckArguments(ctx, wire.CheckArguments{Requested: req, Inputs: inputs}); err != nil {
			return inputs, err
		}
	}
	if p.terms.Approval != "" {
		inputs.Unstored, err = svc.fixApprovedTree(ctx, v, req)
		if err != nil {
			return inputs, err
		}
	}
	encoded, err := events.Encode(req)
	if err != nil {
		return inputs, wire.Errorf(wire.LimitExceeded, "the command is too large: %v. Pass long text in a file", err)
	}
	if v.Source.Remote() {
		private, _ := json.Marshal(inputs) // Strings always encode.
		if err := svc.Spending.Spend(v.Source.Actor, store.Cost{Log: int64(len(encoded)+len(cmd.text)) + spending.ExecutionBytes, Inputs: int64(len(private))}); err != nil {
			return inputs, err
		}
	}
	req.Inputs, err = svc.Store.Private.SaveInputs(ctx, inputs)
	return inputs, err
}

// fixApprovedTree records the tree that an approval would be for. It returns what of a folder was not stored.
func (svc *Service) fixApprovedTree(ctx context.Context, v projects.Visit, req *events.Requested) (wire.Unstored, error) {
	if req.Remote() {
		req.Approval.Tree = req.Snapshot
		return wire.Unstored{}, nil
	}
	prepared, err := svc.Workers.Prepare(ctx, wire.Prepare{Source: v.Source, Include: req.Include, Secrets: req.Grants.Secrets, Store: req.Kind.RunsProjectCode()})
	if err != nil {
		return wire.Unstored{}, err
	}
	req.Approval.Tree, req.Approval.Repository = prepared.Tree, prepared.Repository
	if prepared.Snapshot != (wire.Digest{}) {
		req.Approval.Snapshot = prepared.Snapshot.String()
	}
	return prepared.Unstored, nil
}

// passed returns the granted variables that the caller has. A front end knows no policy and sends
// no variable unasked, so the first command that needs some is answered with their names.
func passed(granted []string, offered map[string]*string) (wire.Env, error) {
	var env wire.Env
	for _, name := range granted {
		value, asked := offered[name]
		if !asked {
			return nil, &wire.Error{Code: wire.EnvNeeded, Message: "the task is granted variables that were not sent", Names: granted}
		}
		if value != nil {
			if env == nil {
				env = wire.Env{}
			}
			env[name] = *value
		}
	}
	return env, nil
}
