package setup

import (
	"errors"
	"slices"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/setup/edits"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// Options say which project to set up, and for which runclerk.
type Options struct {
	DataDir    datadir.Dir
	Executable string
	Source     wire.Source
	Review     wire.Review // of the project as it is
}

// A Project is one that is being set up.
type Project struct {
	Options
	ledger   edits.Ledger
	proposal *Proposal
}

// Open reads a project, and changes nothing.
func Open(opts Options) (*Project, error) {
	root := opts.Review.Workdir
	var taken []string
	for _, task := range opts.Review.Tasks {
		taken = append(append(taken, task.Name), task.Aliases...)
	}
	proposal, err := Propose(root, taken)
	return &Project{opts, edits.Ledger{Dir: opts.DataDir.Path(datadir.Setup), Project: root}, proposal}, err
}

// A Plan is every edit that sets a project up.
type Plan struct {
	// Notes are for the person to read before they agree, and Next is what they do afterwards.
	Notes, Next []string
	// Problems name the clients' files that are left alone.
	Problems []error

	project         *Project
	policy, clients []edits.Edit
}

// Plan returns the edits for the project and the named clients, or else for those that are installed.
func (p *Project) Plan(names []string) (*Plan, error) {
	if len(names) > 0 {
		return nil, errors.New("no client is known")
	}
	policy, problems := p.ledger.PlanAdd(p.proposal.Change())
	plan := &Plan{project: p, policy: policy}
	if len(policy) > 0 {
		plan.Notes = p.proposal.Notes
	}
	return plan, errors.Join(problems...)
}

// Edits returns them all.
func (p *Plan) Edits() []edits.Edit { return slices.Concat(p.policy, p.clients) }

// Propose writes runclerk.toml, so that it can be reviewed. That opens nothing until it is trusted.
func (p *Plan) Propose() error { return p.project.ledger.Apply(p.policy...) }

// Withdraw takes back what Propose wrote.
func (p *Plan) Withdraw() error {
	if len(p.policy) == 0 {
		return nil
	}
	_, err := p.project.takeBack(p.project.proposal.Change())
	return err
}

// Connect edits the clients' files.
func (p *Plan) Connect() error { return p.project.ledger.Apply(p.clients...) }

// Remove takes back what was added for the named clients, or else everything. It returns the edits that it made.
func (p *Project) Remove(names []string) ([]edits.Edit, error) {
	if len(names) > 0 {
		return nil, errors.New("no client is known")
	}
	return p.takeBack(p.proposal.Change())
}

func (p *Project) takeBack(changes ...edits.Change) ([]edits.Edit, error) {
	planned, problems := p.ledger.PlanRemove(changes...)
	if err := p.ledger.Apply(planned...); err != nil {
		return nil, err
	}
	return planned, errors.Join(problems...)
}
