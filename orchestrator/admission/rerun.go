package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/access"
	"github.com/runclerk/runclerk/orchestrator/projects"
	"github.com/runclerk/runclerk/orchestrator/store"
)

// Rerun repeats what was asked, in the folder or on the snapshot that it was asked for, with the same
// inputs as far as it can. Where it cannot, it says what differs and runs nothing, unless told to.
func (svc *Service) Rerun(ctx context.Context, c access.Caller, rerun wire.Rerun) (view wire.View, err error) {
	x, err := svc.Queries.Find(ctx, c, rerun.Of)
	if err != nil {
		return view, err
	}
	first := original{Requested: x.Requested, sameActor: x.Actor == c.Actor}
	first.inputs, err = svc.Store.Private.Inputs(ctx, x.Requested.Inputs)
	first.inputsStored = err == nil
	if errors.Is(err, store.ErrGone) && len(x.Requested.Content) > 0 {
		return view, wire.Errorf(wire.NotFound, "the content that %s was given is no longer stored: run the task afresh", x.ID)
	} else if err != nil && !errors.Is(err, store.ErrGone) {
		return view, err
	}
	if first.Kind == events.KindExec {
		if first.text, err = svc.textToRerun(ctx, x.Execution); err != nil {
			return view, err
		}
	}
	cmd, err := svc.rerunCommand(first, rerun)
	if err != nil {
		return view, err
	}
	cmd.rerunOf = x.ID
	return svc.submit(ctx, c, cmd)
}

// An original is the execution that a rerun repeats.
type original struct {
	*events.Requested
	inputs       wire.Inputs
	inputsStored bool
	text         []byte // of a shell command
	// sameActor is set if the rerun is for whoever asked then. Nobody else gets their variables, which may be credentials.
	sameActor bool
}

func (svc *Service) rerunCommand(first original, rerun wire.Rerun) (cmd command, err error) {
	s := rerun.Submission
	s.Source, s.Passed = first.source(rerun), first.offered(rerun)
	switch first.Kind {
	case events.KindTask:
		cmd = svc.runCommand(wire.Run{Submission: s, Task: first.Runner + ":" + first.Task, Words: first.Args, Content: first.inputs.Content})
	case events.KindExec:
		cmd = execCommand(wire.Exec{Submission: s, Command: first.text, Cwd: first.Cwd})
	case events.KindInstall:
		cmd = svc.installCommand(wire.Install{Submission: s, Tool: first.Task, Version: first.Version})
	default:
		return cmd, wire.Errorf(wire.InvalidRequest, "this runclerk cannot repeat an execution of the kind %.40q: upgrade it", first.Kind)
	}
	planAfresh := cmd.plan
	cmd.plan = func(ctx context.Context, v projects.Visit) (plan, error) {
		p, err := planAfresh(ctx, v)
		if err != nil {
			return p, err
		}
		// The same policy allows the same limit, which may have been the caller's own.
		if v.Digest == first.Config && (v.Reviewed() || v.TrustSeq == first.TrustSeq) {
			p.terms.Grants.Limits.TimeoutMS = first.Grants.Limits.TimeoutMS
		}
		variables, err := passed(p.terms.Grants.Env, s.Passed)
		if err != nil {
			return p, err
		}
		if differences := first.differences(v, p.terms.Grants, variables); len(differences) > 0 && !rerun.Anyway {
			return p, &wire.Error{Code: wire.RerunDiffers, Message: "it would not run as it did before: " + strings.Join(differences, "; "), Names: differences}
		}
		return p, nil
	}
	return cmd, nil
}

func (first original) source(rerun wire.Rerun) wire.Source {
	source := wire.Source{Dir: first.Dir, Justfile: first.inputs.Source.Justfile, Env: wire.Env{}, Safe: rerun.Source.Safe}
	maps.Copy(source.Env, first.inputs.Source.Env)
	if first.Remote() {
		source.Project, source.Snapshot, source.Git, source.Unsent = first.Project, first.Snapshot, first.Git, first.Unsent
		source.Modes = first.inputs.Source.Modes
	} else if rerun.Override || !first.inputsStored {
		maps.Copy(source.Env, rerun.Source.Env)
	}
	return source
}

// offered returns the caller's variables, with the original's in their place where those apply.
// A name that it leaves out is then asked of the caller.
func (first original) offered(rerun wire.Rerun) map[string]*string {
	offered := map[string]*string{}
	maps.Copy(offered, rerun.Passed)
	if !first.inputsStored || !first.sameActor {
		return offered
	}
	for _, name := range first.Grants.Env {
		if own, asked := offered[name]; rerun.Override && (!asked || own != nil) {
			continue
		}
		offered[name] = nil
		if value, set := first.inputs.Passed[name]; set {
			offered[name] = &value
		}
	}
	return offered
}

// differences says how a rerun would differ from the original. It gives no variable's value.
func (first original) differences(v projects.Visit, grants events.Grants, variables wire.Env) (found []string) {
	differs := func(what, was, now string) {
		if was != now {
			found = append(found, fmt.Sprintf("the %s differs: it was %s, and is %s", what, cmp.Or(was, "none"), cmp.Or(now, "none")))
		}
	}
	differs("commit", first.Git.Describe(), v.Git.Describe())
	if first.Git == v.Git && v.Git.Dirty && !first.Remote() {
		found = append(found, "the commit is the same, but both runs have uncommitted changes, which may differ")
	}
	differs("config", fmt.Sprintf("%.12s", first.Config), fmt.Sprintf("%.12s", v.Digest))
	differs("time limit", first.Grants.Limits.Timeout().String(), grants.Limits.Timeout().String())

	granted := strings.Join(first.Grants.Env, ", ")
	switch {
	case !first.inputsStored && (granted != "" || !first.Remote()):
		found = append(found, "the variables that it had are no longer stored, so it gets yours")
	case !first.sameActor && granted != "":
		found = append(found, "it gets your own values of "+granted+", if you have any, and not those of whoever asked before")
	default:
		names := slices.Concat(changed(first.inputs.Passed, variables), changed(first.inputs.Source.Env, v.Source.Env))
		if len(names) > 0 {
			found = append(found, "these variables differ: "+strings.Join(names, ", "))
		}
	}
	return found
}

// changed returns the names of the variables whose values differ, in order.
func changed(was, now wire.Env) []string {
	all := wire.Env{}
	maps.Copy(all, was)
	maps.Copy(all, now)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return was[name] == now[name] })
}
