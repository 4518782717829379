package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/textfile"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/datadir"
)

// A Login is what `runclerk login` saves.
type Login struct {
	Server string `json:"server"`
	Token  string `json:"token"`
	CAFile string `json:"ca_file,omitempty"`
}

func (l Login) remote() (*Remote, error) {
	remote, err := NewRemote(l.Server, l.Token)
	if err == nil {
		remote.Roots, err = Roots(l.CAFile)
	}
	if err != nil {
		return nil, err
	}
	return remote, nil
}

// CAFile returns RUNCLERK_CA_FILE. The path is absolute, so that a saved login works from any folder.
func CAFile() string {
	path := os.Getenv("RUNCLERK_CA_FILE")
	if abs, err := filepath.Abs(path); err == nil && path != "" {
		return abs
	}
	return path
}

// Check connects to the server, and returns whom the token belongs to.
func (l Login) Check(ctx context.Context) (wire.Identity, error) {
	remote, err := l.remote()
	if err != nil {
		return wire.Identity{}, err
	}
	peer, err := remote.Dial(ctx)
	if err != nil {
		return wire.Identity{}, err
	}
	defer peer.Conn.Close()
	hello, err := rpc.Call(ctx, peer, wire.OpHello, wire.Greet())
	return hello.You, err
}

// Save makes this the login of a data directory.
func (l Login) Save(dir datadir.Dir) error {
	content, _ := json.Marshal(l) // Strings always encode.
	return renameio.WriteFile(dir.Path(datadir.Login), content, 0o600)
}

// Logout forgets a data directory's login, if it has one.
func Logout(dir datadir.Dir) error {
	if err := os.Remove(dir.Path(datadir.Login)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// ChosenServer returns the team server that the environment or else a saved login names, or nil for
// none. dir is empty for a user who has no data directory.
func ChosenServer(dir datadir.Dir) (*Remote, error) {
	chosen := Login{Server: os.Getenv("RUNCLERK_SERVER")}
	if chosen.Server == "local" {
		return nil, nil
	}
	var saved Login
	if dir != "" {
		content, err := os.ReadFile(dir.Path(datadir.Login))
		if err == nil && json.Unmarshal(content, &saved) != nil {
			return nil, fmt.Errorf("%s is damaged: run `runclerk login` again, or `runclerk logout`", dir.Path(datadir.Login))
		}
	}
	if chosen.Server == "" || chosen.Server == saved.Server { // A saved token goes to no other server.
		chosen = saved
	}
	if chosen.Server == "" {
		return nil, nil
	}
	token, err := GivenToken()
	if err != nil {
		return nil, err
	}
	return Login{chosen.Server, cmp.Or(token, chosen.Token), cmp.Or(CAFile(), chosen.CAFile)}.remote()
}

// GivenToken returns the token that the environment gives, directly or in a file, or else the empty string.
func GivenToken() (string, error) {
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

// CreateToken makes a token, and has the server keep its hash. The secret is never sent.
func (c *Client) CreateToken(ctx context.Context, id wire.Identity) (secret string, created wire.Identity, err error) {
	secret = "rck_" + rand.Text() + rand.Text()
	created, err = Call(ctx, c, wire.OpCreateToken, wire.NewToken{Identity: id, SHA256: events.Hash([]byte(secret))})
	return secret, created, err
}
