// Package clients knows the settings of agent clients: what to add so that one uses runclerk in a
// project, and whether that is in force. There is a file for each client. It plans changes and
// makes none, and never gives a client's own trust to anything.
package clients

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/ops/route"
	"github.com/runclerk/runclerk/ops/setup/edits"
	"github.com/runclerk/runclerk/workers/files"
)

// A Project is one that clients are connected to, in all its worktrees.
type Project struct {
	Root                string   // in the worktree that the person is in
	Checkouts           []string // its root in each worktree, the main one first
	DataDir, Executable string
	Homes               route.Homes
	Getenv              func(string) string
}

// Open finds a project's worktrees and the user's settings.
func Open(root, dataDir, executable string, getenv func(string) string) Project {
	return Project{root, route.Checkouts(root), files.Real(dataDir), executable, route.FindHomes(getenv), getenv}
}

// A Client is one program's way of being connected.
type Client struct {
	Name  route.Client
	Title string
	// Next is what the person must do after its settings have changed.
	Next string

	program string
	folder  func(Project) string // shows that it is in use, where its program is not on PATH
	changes func(Project, route.Entry) []edits.Change
	// obstacles returns what keeps routing from working although the changes are made. It is nil if the client is not routed.
	obstacles func(context.Context, Project, route.Entry) []string
}

// All returns every client that is known.
func All() []Client { return []Client{claude(), codex(), gemini(), cursor(), vscode()} }

// Named returns the clients with these names.
func Named(names []string) (named []Client, err error) {
	var known []string
	for _, c := range All() {
		known = append(known, string(c.Name))
		if slices.Contains(names, string(c.Name)) {
			named = append(named, c)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no client is called %q, so nothing was changed: name some of %s", name, strings.Join(known, ", "))
		}
	}
	return named, nil
}

// Found returns the clients that are installed, or have been connected before.
func (p Project) Found() []Client {
	return slices.DeleteFunc(All(), func(c Client) bool {
		_, err := exec.LookPath(c.program)
		return err != nil && !files.IsDir(c.folder(p)) && !p.IsConnected(c)
	})
}

// IsRouted reports whether setup routes the client's shell.
func (c Client) IsRouted() bool { return c.obstacles != nil }

// IsConnected reports whether setup has been run for a client.
func (p Project) IsConnected(c Client) bool {
	_, err := os.Stat(p.entry(c).Launcher())
	return err == nil
}

func (p Project) entry(c Client) route.Entry {
	return route.Entry{Client: c.Name, DataDir: p.DataDir, Root: p.Checkouts[0], Executable: p.Executable}
}

// Refusal returns why a client cannot be connected safely, or nil.
func (p Project) Refusal(c Client) error {
	for _, root := range p.Checkouts {
		for _, path := range []string{files.Real(p.Executable), p.DataDir} {
			if files.Within(root, path) {
				return fmt.Errorf("%s is not connected, since %s lies in the project, where an agent could replace it: move it out", c.Title, path)
			}
		}
	}
	if c.Name == route.Claude && strings.Contains(p.DataDir, " -") {
		return fmt.Errorf("%s is not connected, since it reads the \" -\" in %s as a flag: set RUNCLERK_HOME to another folder", c.Title, p.DataDir)
	}
	return nil
}

// Changes returns what connects a client. The launcher is first, since the others name it.
func (p Project) Changes(c Client) []edits.Change {
	entry := p.entry(c)
	launcher := wholeFile(entry.Launcher(), "what "+c.Title+" starts", entry.Script())
	launcher.Mode = 0o700
	return append([]edits.Change{launcher}, c.changes(p, entry)...)
}

// Check returns what keeps a connected client from working as setup meant, each with its fix.
func (p Project) Check(ctx context.Context, c Client) (faults []string) {
	entry := p.entry(c)
	executable, found := route.ExecutableOf(textOf(entry.Launcher()))
	again := "run `runclerk setup " + string(c.Name) + "`"
	if !found || !files.IsExecutable(entry.Launcher()) || !files.IsExecutable(executable) {
		return []string{entry.Launcher() + " does not start a runclerk that exists: " + again}
	}
	p.Executable, entry.Executable = executable, executable // Another copy may be the one that checks.
	for _, change := range c.changes(p, entry) {
		switch made, err := change.IsMade(); {
		case err != nil:
			faults = append(faults, change.Path+" cannot be used: "+err.Error())
		case !made && !p.inOtherCheckout(change.Path):
			faults = append(faults, change.Path+" lacks "+change.Purpose+": "+again)
		}
	}
	if len(faults) > 0 || !c.IsRouted() {
		return faults
	}
	return c.obstacles(ctx, p, entry)
}

// inOtherCheckout reports whether a file is for a linked worktree other than the person's.
func (p Project) inOtherCheckout(path string) bool {
	return slices.ContainsFunc(p.Checkouts[1:], func(root string) bool { return root != p.Root && files.Within(root, path) })
}

// wholeFile is a change to a file that holds nothing of the person's.
func wholeFile(path, purpose, text string) edits.Change {
	return edits.Change{
		Path: path, Purpose: purpose,
		Add: func(string) (string, error) { return text, nil },
		Remove: func(_, _, _ string) (string, error) {
			return "", errors.New("it has been edited since setup wrote it, so delete it yourself")
		},
	}
}
