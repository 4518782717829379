package machine

import (
	"context"
	"maps"
	"slices"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/redact"
)

// FindSecrets returns where a shell command holds any of a project's secrets, granted or not.
func (m *Machine) FindSecrets(_ context.Context, ask wire.FindSecrets) (places []wire.Place, err error) {
	names, err := m.Config.Secrets.Names(ask.Project)
	if err != nil {
		return nil, err
	}
	secrets, err := m.Config.Secrets.Values(ask.Project, names)
	if err != nil {
		return nil, err
	}
	return redact.Find(ask.Command, slices.Collect(maps.Values(secrets))), nil
}

// masked returns what must not appear in an execution's output and outcome: the granted secrets, and those that
// its command holds whole. Masking the project's other secrets would let a command guess them piece by piece.
func (x *execution) masked() []string {
	secrets := slices.Collect(maps.Values(x.secrets))
	for _, secret := range x.inputs.Masked {
		secrets = append(secrets, string(secret))
	}
	return secrets
}

// maskOutcome masks secrets in the words of an outcome, which name what the execution tried to reach.
func maskOutcome(end *events.Finished, secrets []string) {
	if len(secrets) == 0 {
		return
	}
	words := []*string{&end.Reason}
	for i := range end.Denials {
		d := &end.Denials[i]
		words = append(words, &d.Target, &d.Why, &d.Grant)
	}
	for _, names := range [][]string{end.Withheld, end.LeftOut} {
		for i := range names {
			words = append(words, &names[i])
		}
	}
	for _, word := range words {
		*word = redact.String(*word, secrets)
	}
}
