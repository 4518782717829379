package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"sync"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/node"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/ops/worktree"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// An app is what the commands share.
type app struct {
	cd         string
	executable string
	build      wire.Build
	stdin      *bufio.Reader
	client     *client.Client
	home       func() string
	// These are set where a team server is in use.
	server    *client.Remote
	serverErr error // it was asked for, and cannot be: nothing must then run locally instead
}

func newApp() *app {
	a := &app{stdin: bufio.NewReader(os.Stdin)}
	a.executable, a.build = thisBuild()
	a.home = sync.OnceValue(func() string {
		if u, err := user.Current(); err == nil {
			return u.HomeDir
		}
		return ""
	})
	a.client = client.New(a, a.lookup)
	dir, _ := a.dataDir() // If there is none, the commands that need one say so.
	a.server, a.serverErr = client.ChosenServer(dir)
	if a.server != nil {
		a.client = client.NewTeam(a.server, a.lookup, &worktree.Trees{Dir: dir})
	}
	return a
}

// stayLocal makes the command act on this machine, even where a team server is in use.
func (a *app) stayLocal() {
	a.client, a.server, a.serverErr = client.New(a, a.lookup), nil, nil
}

func (a *app) close() { a.client.Close() }

// lookup fills in the home, which some MCP clients leave out of a server's environment.
func (a *app) lookup(name string) (string, bool) {
	value, set := os.LookupEnv(name)
	if name == "HOME" && value == "" {
		value = a.home()
		return value, value != ""
	}
	return value, set
}

func (a *app) dataDir() (datadir.Dir, error) {
	return datadir.Find(func(name string) string {
		value, _ := a.lookup(name)
		return value
	})
}

// host creates the data directory, and reads its settings.
func (a *app) host() (node.Host, error) {
	dir, err := a.dataDir()
	if err == nil {
		dir, err = dir.Create()
	}
	if err != nil {
		return node.Host{}, err
	}
	config, err := node.ReadConfig(dir)
	return node.Host{Dir: dir, Config: config, Build: a.build, Executable: a.executable}, err
}

// Dial implements [client.Dialer].
func (a *app) Dial(ctx context.Context) (rpc.Peer, error) {
	dir, err := a.dataDir()
	if err := cmp.Or(a.serverErr, err); err != nil {
		return rpc.Peer{}, err
	}
	progress := terminal.NewProgress(os.Stderr, "reading the log")
	defer progress.Close()
	return client.Local{Dir: dir, Executable: a.executable, Build: a.build, Progress: progress.Set}.Dial(ctx)
}

// path returns an absolute path, taken relative to the -C folder.
func (a *app) path(name string) string {
	if !filepath.IsAbs(name) {
		name = filepath.Join(a.cd, name)
	}
	if abs, err := filepath.Abs(name); err == nil {
		return abs
	}
	return name // The worker says that it cannot be resolved.
}

// source returns the project in the folder that an optional argument names.
func (a *app) source(args ...string) wire.Source {
	return a.client.Source(a.path(filepath.Join(args...)))
}

// confirm asks unless the person has said yes beforehand. Any other answer is an error.
func (a *app) confirm(yes bool, question, otherwise string) error {
	if yes {
		return nil
	}
	yes, err := terminal.Confirm(a.stdin, os.Stderr, terminal.Line(question))
	switch {
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%s, since nobody answered: run this in a terminal, or add --yes", otherwise)
	case err == nil && !yes:
		return errors.New(otherwise)
	}
	return err
}

func printJSON(v any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

func printTable(rows [][]string) error {
	return terminal.Table(os.Stdout, terminal.Width(os.Stdout), rows)
}

// printf writes text that may hold anyone's, to stdout.
func printf(format string, args ...any) {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = terminal.Line(text)
		}
	}
	fmt.Printf(format, args...)
}
