package backup_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator"
	"github.com/runclerk/runclerk/orchestrator/backup"
	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noProgress(uint64, uint64) {}

type unobserved struct{}

func (unobserved) Changed(events.Event, events.Execution) {}
func (unobserved) Appended(time.Duration)                 {}
func (unobserved) Refused(wire.Code)                      {}
func (unobserved) Stored(int64)                           {}

type dialer struct{ broker *broker.Broker }

func (d dialer) Dial(context.Context) (rpc.Peer, error) {
	conn, err := d.broker.Connect(wire.Local, "token")
	return rpc.Peer{Conn: conn, Prefix: wire.API(wire.Local)}, err
}

// serve runs an orchestrator on a data directory until the test ends.
func serve(t *testing.T, dir datadir.Dir) *client.Client {
	t.Helper()
	b, err := broker.Start(broker.Config{StoreDir: dir.Path(datadir.Store), Authenticate: func(string) (string, bool) { return wire.Local, true }})
	must(t, err)
	t.Cleanup(b.Close)
	s, err := store.Open(t.Context(), store.Config{Dir: dir, Connect: b.ConnectStore, Replicas: 1, Progress: noProgress, Broker: b})
	must(t, err)
	t.Cleanup(func() { s.Close() })
	o, err := orchestrator.New(t.Context(), orchestrator.Config{Store: s, Connect: b.ConnectAPI, Owner: "owner", Observer: unobserved{}, OutputBudget: 1 << 30})
	must(t, err)
	ended := make(chan error, 1)
	go func() { ended <- o.Run(t.Context()) }()
	select {
	case <-o.Ready():
	case err := <-ended:
		t.Fatal(err)
	}
	t.Cleanup(func() { must(t, <-ended) })
	c := client.New(dialer{b}, func(string) (string, bool) { return "", false })
	t.Cleanup(c.Close)
	return c
}

func TestBackup(t *testing.T) {
	ctx := t.Context()
	original := serve(t, datadir.Dir(t.TempDir()))
	_, _, err := original.CreateToken(ctx, wire.Identity{Name: "ci", Role: events.Agent})
	must(t, err)
	sealed, err := client.Call(ctx, original, wire.OpSeal, wire.None{})
	must(t, err)
	path := filepath.Join(t.TempDir(), "backup")
	count, err := backup.WriteFile(ctx, original, path, noProgress)
	must(t, err)
	content, err := os.ReadFile(path)
	must(t, err)

	t.Run("is private, and overwrites nothing", func(t *testing.T) {
		info, err := os.Stat(path)
		must(t, err)
		_, err = backup.WriteFile(ctx, original, path, noProgress)
		if info.Mode() != 0o600 || err == nil || !strings.Contains(err.Error(), "never overwrites") {
			t.Errorf("the mode is %v, and a second backup gives %v", info.Mode(), err)
		}
	})

	t.Run("leaves no file if it is interrupted", func(t *testing.T) {
		folder := t.TempDir()
		interrupted, cancel := context.WithCancel(ctx)
		cancel()
		_, err := backup.WriteFile(interrupted, original, filepath.Join(folder, "backup"), noProgress)
		left, readErr := os.ReadDir(folder)
		if err == nil || readErr != nil || len(left) > 0 {
			t.Errorf("%v; left: %v (%v)", err, left, readErr)
		}
	})

	t.Run("restores the same log, once", func(t *testing.T) {
		dir := datadir.Dir(t.TempDir())
		restored, err := backup.Restore(ctx, dir, bytes.NewReader(content))
		must(t, err)
		if restored != (backup.Restored{Events: count}) {
			t.Errorf("restored %+v of %d events", restored, count)
		}
		if _, err := backup.Restore(ctx, dir, bytes.NewReader(content)); err == nil || !strings.Contains(err.Error(), "has a log already") {
			t.Errorf("a second restore: %v", err)
		}
		copied := serve(t, dir)
		_, verifyErr := copied.Verify(ctx, []string{sealed.Checkpoint}, noProgress)
		tokens, err := client.Call(ctx, copied, wire.OpTokens, wire.None{})
		must(t, errors.Join(verifyErr, err))
		if len(tokens) != 1 || tokens[0].Name != "ci" {
			t.Errorf("the restored tokens are %+v", tokens)
		}
	})

	t.Run("restores nothing from a damaged file", func(t *testing.T) {
		changed := bytes.Clone(content)
		changed[len(changed)-1] ^= 1
		for name, damaged := range map[string][]byte{
			"empty": nil, "not a backup": []byte("text"), "cut in half": content[:len(content)/2],
			"its last byte lost": content[:len(content)-1], "its checksum changed": changed,
		} {
			dir := t.TempDir()
			_, err := backup.Restore(ctx, datadir.Dir(dir), bytes.NewReader(damaged))
			left, readErr := os.ReadDir(dir)
			if err == nil || readErr != nil || len(left) > 0 {
				t.Errorf("%s: %v; left: %v (%v)", name, err, left, readErr)
			}
		}
	})
}
