package admission

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/projects"
	"github.com/runclerk/runclerk/orchestrator/review"
	"github.com/runclerk/runclerk/orchestrator/store/texts"
)

// shellSyntax holds the characters with which a value could add a command or an argument.
const shellSyntax = " \t\n;&|<>(){}$`'\"\\#*?["

// mask returns a shell command as it is recorded, and the secrets that were taken out of it.
func (svc *Service) mask(ctx context.Context, v projects.Visit, req *events.Requested, command []byte, passed wire.Env) (masked []byte, secrets [][]byte, err error) {
	places, err := svc.Workers.FindSecrets(ctx, v.Source, wire.FindSecrets{Project: v.Project, Command: command})
	if err != nil {
		return nil, nil, err
	}
	for _, value := range review.Credentials(passed) {
		// The caller chooses these values, and must not hide code from whoever approves.
		if req.Approval == nil || !strings.ContainsAny(value, shellSyntax) {
			places = append(places, placesOf(command, []byte(value))...)
		}
	}
	masked, secrets = maskPlaces(command, places)
	return masked, secrets, nil
}

func placesOf(text, value []byte) (places []wire.Place) {
	for from := 0; ; from++ {
		i := bytes.Index(text[from:], value)
		if i < 0 {
			return places
		}
		from += i
		places = append(places, wire.Place{Start: from, End: from + len(value)})
	}
}

// maskPlaces puts one mask in place of each run of places that overlap. It also returns what they held, each once.
func maskPlaces(text []byte, places []wire.Place) (masked []byte, secrets [][]byte) {
	slices.SortFunc(places, func(a, b wire.Place) int { return cmp.Compare(a.Start, b.Start) })
	done, seen := 0, map[string]bool{}
	for _, p := range places {
		if p.Start < 0 || p.End <= p.Start || p.End > len(text) { // A worker said so.
			continue
		}
		if p.Start >= done {
			masked = append(append(masked, text[done:p.Start]...), wire.Mask...)
		}
		done = max(done, p.End)
		if secret := text[p.Start:p.End]; !seen[string(secret)] {
			seen[string(secret)], secrets = true, append(secrets, secret)
		}
	}
	return append(masked, text[done:]...), secrets
}

// prepareText completes a shell command's request and inputs, and returns the text to store with it.
func (svc *Service) prepareText(ctx context.Context, v projects.Visit, cmd command, req *events.Requested, inputs *wire.Inputs) (events.Text, error) {
	masked, secrets, err := svc.mask(ctx, v, req, cmd.text, inputs.Passed)
	if err != nil {
		return nil, err
	}
	text := events.NewText(cmd.ID, masked)
	req.Text, req.Masked = text.Digest(), len(secrets) > 0
	inputs.Command, inputs.Masked, inputs.Shell = cmd.text, secrets, cmd.shell
	return text, nil
}

// sameText reports whether a command has the text of an earlier one with its idempotency key. The log has no digest
// to compare, since that would outlast an erasure. So whatever is masked or gone counts as the same.
func (svc *Service) sameText(ctx context.Context, first events.Execution, cmd command) (bool, error) {
	if _, erased := svc.Store.Absences.Erased(first.ID); erased || first.Requested.Text == "" {
		return true, nil
	}
	text, err := svc.Store.Texts.Get(ctx, first.Texts()[0])
	switch {
	case errors.Is(err, texts.ErrMissing):
		return true, nil
	case err != nil:
		return false, err
	case first.Requested.Masked:
		return fitsMasked(text.Body(), cmd.text), nil
	}
	return bytes.Equal(text.Body(), cmd.text), nil
}

// fitsMasked reports whether masking could have made one text of another.
func fitsMasked(masked, text []byte) bool {
	parts := bytes.Split(masked, []byte(wire.Mask))
	if len(parts) == 1 {
		return bytes.Equal(masked, text)
	}
	text, fits := bytes.CutPrefix(text, parts[0])
	for i := 1; fits && i < len(parts)-1; i++ {
		_, text, fits = bytes.Cut(text, parts[i])
	}
	return fits && bytes.HasSuffix(text, parts[len(parts)-1])
}

// textToRerun returns the text of a shell command, if it can be run again.
func (svc *Service) textToRerun(ctx context.Context, x events.Execution) ([]byte, error) {
	if _, erased := svc.Store.Absences.Erased(x.ID); erased || x.Requested.Text == "" {
		return nil, wire.Errorf(wire.NotFound, "the command of %s was erased, so it cannot be repeated: type it again", x.ID)
	}
	if x.Requested.Masked {
		return nil, wire.Errorf(wire.NotFound, "the command of %s held a secret, which was not stored: `runclerk show %[1]s` has the rest, to type it again", x.ID)
	}
	text, err := svc.Store.Texts.Get(ctx, x.Texts()[0])
	if errors.Is(err, texts.ErrMissing) {
		return nil, wire.Errorf(wire.NotFound, "the command of %s cannot be repeated, since %v", x.ID, err)
	} else if err != nil {
		return nil, err
	}
	return text.Body(), nil
}
