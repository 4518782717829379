package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events/textfile"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// A login is what `runclerk login` saves.
type login struct {
	Server string `json:"server"`
	Token  string `json:"token"`
	CAFile string `json:"ca_file,omitempty"`
}

func (l login) remote() (*client.Remote, error) {
	remote, err := client.NewRemote(l.Server, l.Token)
	if err == nil {
		remote.Roots, err = client.Roots(l.CAFile)
	}
	if err != nil {
		return nil, err
	}
	return remote, nil
}

// caFile is absolute, so that a saved login works from any folder.
func caFile() string {
	path := os.Getenv("RUNCLERK_CA_FILE")
	if abs, err := filepath.Abs(path); err == nil && path != "" {
		return abs
	}
	return path
}

// remote returns the team server that the environment or else a saved login names, or nil for none.
func (a *app) remote() (*client.Remote, error) {
	chosen := login{Server: os.Getenv("RUNCLERK_SERVER")}
	if chosen.Server == "local" {
		return nil, nil
	}
	var saved login
	if dir, err := a.dataDir(); err == nil {
		if content, err := os.ReadFile(dir.Path(datadir.Login)); err == nil && json.Unmarshal(content, &saved) != nil {
			return nil, fmt.Errorf("%s is damaged: run `runclerk login` again, or `runclerk logout`", dir.Path(datadir.Login))
		}
	}
	if chosen.Server == "" || chosen.Server == saved.Server { // A saved token goes to no other server.
		chosen = saved
	}
	if chosen.Server == "" {
		return nil, nil
	}
	token, err := givenToken()
	if err != nil {
		return nil, err
	}
	return login{chosen.Server, cmp.Or(token, chosen.Token), cmp.Or(caFile(), chosen.CAFile)}.remote()
}

func givenToken() (string, error) {
	path := os.Getenv("RUNCLERK_TOKEN_FILE")
	if token := os.Getenv("RUNCLERK_TOKEN"); token != "" || path == "" {
		return token, nil
	}
	content, err := os.ReadFile(path)
	if err == nil {
		content, err = textfile.Decode(content)
	}
	return string(content), err
}

func (a *app) login() *cobra.Command {
	return &cobra.Command{
		Use:   "login URL",
		Short: "Save a team server's URL and your token, which is read from stdin; commands then go there",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			token, err := givenToken()
			if err == nil && token == "" {
				token, err = a.readSecret()
			}
			if err != nil {
				return err
			}
			given := login{args[0], strings.TrimSpace(token), caFile()}
			remote, err := given.remote()
			if err != nil {
				return err
			}
			peer, err := remote.Dial(cmd.Context())
			if err != nil {
				return err
			}
			defer peer.Conn.Close()
			hello, err := rpc.Call(cmd.Context(), peer, wire.OpHello, wire.Greet())
			if err != nil {
				return err
			}
			dir, _, err := a.ownDir()
			if err != nil {
				return err
			}
			saved, _ := json.Marshal(given) // Strings always encode.
			if err := renameio.WriteFile(dir.Path(datadir.Login), saved, 0o600); err != nil {
				return err
			}
			say("logged in as %s, with the role %s; RUNCLERK_SERVER=local runs a command on this machine", hello.You.Name, hello.You.Role)
			return nil
		},
	}
}

func (a *app) logout() *cobra.Command {
	return &cobra.Command{
		Use:   "logout",
		Short: "Forget the saved team server; commands then run on this machine",
		Args:  takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			dir, err := a.dataDir()
			if err == nil {
				err = os.Remove(dir.Path(datadir.Login))
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		},
	}
}
