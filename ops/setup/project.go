package setup

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/setup/clients"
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
	// The clients' settings are for all the project's worktrees, and so is their ledger.
	clients       clients.Project
	clientsLedger edits.Ledger
}

// Open reads a project, and changes nothing.
func Open(opts Options) (*Project, error) {
	root := opts.Review.Workdir
	var taken []string
	for _, task := range opts.Review.Tasks {
		taken = append(append(taken, task.Name), task.Aliases...)
	}
	proposal, err := Propose(root, taken)
	p := &Project{Options: opts, proposal: proposal, clients: clients.Open(root, string(opts.DataDir), opts.Executable, os.Getenv)}
	p.ledger = edits.Ledger{Dir: opts.DataDir.Path(datadir.Setup), Project: root}
	p.clientsLedger = edits.Ledger{Dir: p.ledger.Dir, Project: p.clients.Checkouts[0], Worktrees: p.clients.Checkouts[1:]}
	return p, err
}

// A Plan is every edit that sets a project up.
type Plan struct {
	// Notes are for the person to read before they agree, and Next is what they do afterwards.
	Notes, Next []string
	// Problems name the clients, and the clients' files, that are left alone.
	Problems []error

	project         *Project
	chosen          []clients.Client
	policy, clients []edits.Edit
}

// Plan returns the edits for the project and the named clients, or else for those that are installed.
func (p *Project) Plan(names []string) (*Plan, error) {
	chosen, err := clients.Named(names)
	if err != nil {
		return nil, err
	}
	policy, problems := p.ledger.PlanAdd(p.proposal.Change())
	plan := &Plan{project: p, policy: policy, chosen: chosen}
	if len(policy) > 0 {
		plan.Notes = p.proposal.Notes
	}
	if len(names) == 0 {
		plan.chosen = p.clients.Found()
	}
	if len(plan.chosen) == 0 {
		plan.Notes = append(plan.Notes, "no agent's client was found: name one, as in `runclerk setup claude`")
	}
	plan.planClients()
	for _, edit := range plan.clients {
		if edit.Verb() == "edit" && p.clients.MayBeCommitted(edit.Path) {
			plan.Notes = append(plan.Notes, "what is added to "+edit.Path+" names paths of this machine, so do not commit it")
		}
	}
	return plan, errors.Join(problems...)
}

func (p *Plan) planClients() {
	project, ledger := p.project.clients, p.project.clientsLedger
	p.clients, p.Next, p.Problems = nil, nil, nil
	var connected []clients.Client
	for _, c := range p.chosen {
		if err := project.Refusal(c); err != nil {
			p.Problems = append(p.Problems, err)
			continue
		}
		planned, problems := ledger.PlanAdd(project.Changes(c)...)
		p.clients, connected = append(p.clients, planned...), append(connected, c)
		if len(problems) > 0 {
			const lacking = "%w\nUntil that is mended and `runclerk setup` is run again, %s may work outside the sandbox"
			p.Problems = append(p.Problems, fmt.Errorf(lacking, errors.Join(problems...), c.Title))
		} else if len(planned) > 0 {
			p.Next = append(p.Next, c.Next)
		}
	}
	planned, problems := ledger.PlanAdd(project.Exclusion(connected)...)
	p.clients, p.Problems = append(p.clients, planned...), append(p.Problems, problems...)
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
	_, err := takeBack(p.project.ledger, p.project.proposal.Change())
	return err
}

// Connect edits the clients' files. It reads them again first, since an open client keeps saving its own.
func (p *Plan) Connect() error {
	p.planClients()
	return p.project.clientsLedger.Apply(p.clients...)
}

// Remove takes back what was added for the named clients, or else everything. It returns the edits that it made.
func (p *Project) Remove(names []string) ([]edits.Edit, error) {
	chosen, err := clients.Named(names)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		chosen = clients.All()
	}
	var made []edits.Edit
	var problems []error
	undo := func(ledger edits.Ledger, changes ...edits.Change) bool {
		undone, err := takeBack(ledger, changes...)
		made, problems = append(made, undone...), append(problems, err)
		return err == nil
	}
	for _, c := range chosen {
		// The launcher stays for as long as any settings name it.
		if changes := p.clients.Changes(c); undo(p.clientsLedger, changes[1:]...) {
			undo(p.clientsLedger, changes[0])
		}
	}
	if len(made) > 0 && undo(p.clientsLedger, p.clients.Exclusion(nil)...) {
		remaining := slices.DeleteFunc(clients.All(), func(c clients.Client) bool { return !p.clients.IsConnected(c) })
		planned, _ := p.clientsLedger.PlanAdd(p.clients.Exclusion(remaining)...) // It has just been read.
		problems = append(problems, p.clientsLedger.Apply(planned...))
	}
	if len(names) == 0 {
		undo(p.ledger, p.proposal.Change())
	}
	return made, errors.Join(problems...)
}

func takeBack(ledger edits.Ledger, changes ...edits.Change) ([]edits.Edit, error) {
	planned, problems := ledger.PlanRemove(changes...)
	if err := ledger.Apply(planned...); err != nil {
		return nil, err
	}
	return planned, errors.Join(problems...)
}
