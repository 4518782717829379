// Package secret keeps the secrets that a person has set, on the worker's own disk: a file each,
// in a folder for each project. A value leaves it only for a task's environment, never over NATS.
package secret

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
)

// The limits on a value. Masking a shorter one would garble output, and give the value away.
const (
	MinBytes = 4
	MaxBytes = 100 << 10
)

// A Store is the folder that holds the secrets.
type Store string

var validName = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)

func (s Store) dir(project string) string {
	return filepath.Join(string(s), events.Hash([]byte(project))[:24])
}

func (s Store) path(project, name string) (string, error) {
	if !validName().MatchString(name) {
		// The name is not echoed: it may be NAME=value.
		return "", wire.Errorf(wire.InvalidRequest, "a secret's name is letters, digits and _, as a variable's is; its value is read from standard input")
	}
	return filepath.Join(s.dir(project), name), nil
}

// Set stores a secret for one project.
func (s Store) Set(project, name, value string) error {
	path, err := s.path(project, name)
	if err != nil {
		return err
	}
	if len(value) < MinBytes || len(value) > MaxBytes || strings.ContainsRune(value, 0) {
		return wire.Errorf(wire.InvalidRequest, "a secret must have from %d bytes to %d KiB, and no NUL: encode a binary one as base64", MinBytes, MaxBytes>>10)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, []byte(value), 0o600)
}

// Remove deletes a secret.
func (s Store) Remove(project, name string) error {
	path, err := s.path(project, name)
	if err == nil {
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return wire.Errorf(wire.NotFound, "%s has no secret %s: `runclerk secret list` shows those that it has", project, name)
	}
	return err
}

// Names returns the names of a project's secrets, sorted.
func (s Store) Names(project string) (names []string, err error) {
	entries, err := os.ReadDir(s.dir(project))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if validName().MatchString(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Values returns the named secrets, or an error that says how to set one that is missing.
func (s Store) Values(project string, names []string) (wire.Env, error) {
	values := wire.Env{}
	for _, name := range names {
		path, err := s.path(project, name)
		if err != nil {
			return nil, err
		}
		value, err := os.ReadFile(path)
		switch {
		case errors.Is(err, fs.ErrNotExist) && !filepath.IsAbs(project):
			return nil, wire.Errorf(wire.MissingSecret, "this worker has no secret %s for %s: have its operator run `runclerk secret set --project %[2]s %[1]s` there", name, project)
		case errors.Is(err, fs.ErrNotExist):
			return nil, wire.Errorf(wire.MissingSecret, "the secret %s is not set for %s: ask the user to run `runclerk secret set %[1]s` in the project", name, project)
		case err != nil:
			return nil, err
		}
		values[name] = string(value)
	}
	return values, nil
}
