// Package datadir knows where the data directory is and what lies in it. The daemon and its
// clients share it, so it opens no store.
package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A Dir is the absolute path of a data directory.
type Dir string

// Find returns RUNCLERK_HOME, or else runclerk's folder under the XDG state directory.
func Find(getenv func(string) string) (Dir, error) {
	path := getenv("RUNCLERK_HOME")
	switch state := getenv("XDG_STATE_HOME"); {
	case path != "":
	case filepath.IsAbs(state):
		path = filepath.Join(state, "runclerk")
	case getenv("HOME") != "":
		path = filepath.Join(getenv("HOME"), ".local", "state", "runclerk")
	default:
		return "", errors.New("there is no home folder to keep runclerk's data in: set HOME or RUNCLERK_HOME")
	}
	path, err := filepath.Abs(path)
	return Dir(path), cmp.Or(err, checkLength(path))
}

// maxPathBytes leaves room, within Linux's 4,096 bytes, for the paths of what lies in the directory.
const maxPathBytes = 3500

func checkLength(path string) error {
	if len(path) > maxPathBytes {
		return fmt.Errorf("the data directory's path has %d bytes, and the limit is %d: set RUNCLERK_HOME to a shorter one", len(path), maxPathBytes)
	}
	return nil
}

// Create makes the directory, for its owner alone, and returns it with symlinks resolved.
func (d Dir) Create() (Dir, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return d, err
	}
	path, err := filepath.EvalSymlinks(string(d))
	return Dir(path), cmp.Or(err, checkLength(path))
}

// A Name is an entry of the data directory.
type Name string

// The entries.
const (
	Config      Name = "config.toml"
	Store       Name = "store"      // JetStream's files: the log, the output and the private values
	History     Name = "history.db" // the read model
	SigningKey  Name = "log.key"
	Checkpoint  Name = "checkpoint"   // the latest signed one
	Witness     Name = "log.head"     // the last position acknowledged
	Replica     Name = "replica"      // the same as Store, on a node of a cluster
	FormerStore Name = "store.single" // what a single server had, once a cluster has copied it
	Login       Name = "login.json"
	Trees       Name = "trees"    // what is known of the working trees that were sent to a team server
	Replaced    Name = "replaced" // the files that remote tasks replaced or removed, by execution
	Secrets     Name = "secrets"
	Caches      Name = "caches" // each project's private home
	Scratch     Name = "scratch"
	Setup       Name = "setup"   // what `runclerk setup` has added to which files
	Written     Name = "written" // the folders that tasks have been let write

	Socket    Name = "daemon.sock"
	Token     Name = "daemon.token" // proves to the daemon that a client can read this directory
	Log       Name = "daemon.log"
	Lock      Name = "daemon.lock" // held by whichever process has the store open
	StartLock Name = "start.lock"  // held by the client that is starting a daemon
)

// Path returns the path of an entry.
func (d Dir) Path(name Name) string { return filepath.Join(string(d), string(name)) }
