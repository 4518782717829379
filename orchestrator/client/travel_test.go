package client_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// A listener is a server in this process, which keeps what it is sent.
type listener struct {
	shortcuts rpc.Shortcuts
	heard     []string
}

func (l *listener) Dial(context.Context) (rpc.Peer, error) {
	return rpc.Peer{Shortcuts: &l.shortcuts}, nil
}

func hear[Req, Resp any](l *listener, op wire.Op[Req, Resp]) {
	rpc.Shorten(&l.shortcuts, "", op, func(_ context.Context, req Req) (none Resp, err error) {
		encoded, err := json.Marshal(req)
		l.heard = append(l.heard, string(encoded))
		return none, err
	})
}

func TestOnlyTheChoiceOfTasksTravelsToATeamServer(t *testing.T) {
	server := new(listener)
	hear(server, wire.OpRun)
	hear(server, wire.OpInstall)
	hear(server, wire.OpRerun)
	c := client.NewTeam(server, func(name string) (string, bool) {
		if name == "MISE_ENV" || name == "TASK_MCP_MODE" {
			return "chosen", true
		}
		return "private", true
	}, nil)
	s := wire.Submission{Source: c.Source("/shop")}
	_, _ = c.Run(t.Context(), wire.Run{Submission: s})
	_, _ = c.Install(t.Context(), wire.Install{Submission: s})
	_, _ = c.Rerun(t.Context(), wire.Rerun{Submission: s})
	if len(server.heard) != 3 {
		t.Fatalf("the server heard %q", server.heard)
	}
	for _, sent := range server.heard {
		if strings.Contains(sent, "private") || !strings.Contains(sent, `"MISE_ENV":"chosen"`) {
			t.Errorf("it sent %s", sent)
		}
	}
}
