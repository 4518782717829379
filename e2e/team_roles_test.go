package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/plumbing/rpc"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// raw returns a NATS connection with the member's token, and nothing in front of it.
func (m member) raw() rpc.Peer {
	m.t.Helper()
	remote, err := client.NewRemote(m.url, m.token)
	check(m.t, err)
	peer, err := remote.Dial(m.t.Context())
	check(m.t, err)
	m.t.Cleanup(peer.Conn.Close)
	return peer
}

// askRaw returns the code of the error that a request meets, if any.
func askRaw[Req, Resp any](t *testing.T, peer rpc.Peer, op wire.Op[Req, Resp], req Req) wire.Code {
	t.Helper()
	if _, err := rpc.Call(t.Context(), peer, op, req); err != nil {
		return wire.AsError(err).Code
	}
	return ""
}

func TestTeamRoles(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes("show:\n@echo the shop\\'s output", "deploy:\n@true"), "runclerk.toml": "project = 'shop'\n[tasks.deploy]\napproval = true\n"})
	c.worker("one")
	c.bob.trust()
	root, err := wire.ParseDigest(strings.TrimSpace(c.alice.must("push")))
	check(t, err)
	c.alice.must("run", "show")
	done, waiting := c.alice.show("last").ID, c.alice.detach("deploy")
	holders := map[string]member{
		"agent": c.alice, "reviewer": c.bob, "admin": c.member("ada", "admin"), "worker": c.member("idle", "worker"),
		"outsider": c.member("olga", "reviewer", "--project", "other"),
	}
	shop := wire.Source{Project: "shop", Snapshot: root.String()}
	submission := func(source wire.Source) wire.Submission { return wire.Submission{ID: events.NewID(), Source: source} }

	t.Run("each operation over NATS", func(t *testing.T) {
		const agents, reviewers = "agent reviewer outsider admin", "reviewer outsider admin"
		table := map[string]string{
			"hello offer upload fetch": agents + " worker",
			"status project list mise run install rerun cancel look last timeline history notices frames push": agents,
			"review trust untrust approve reject review-run read-run read-config":                              reviewers,
			"seal bounds dump": "reviewer admin",
			"key rebuild create-token revoke-token tokens":          "admin",
			"claim need finish output":                              "worker",
			"stop ready identify sign-in sign-out identify-sign-in": "",
		}
		for role, m := range holders {
			peer := m.raw()
			for ops, allowed := range table {
				for op := range strings.FieldsSeq(ops) {
					// The request is unreadable, so one that is let in changes nothing.
					want := wire.Forbidden
					if slices.Contains(strings.Fields(allowed), role) {
						want = wire.InvalidRequest
					}
					if got := askRaw(t, peer, wire.Op[wire.Bytes, wire.Bytes](op), wire.Bytes("?")); got != want {
						t.Errorf("%s, %s: %q, and should be %s", role, op, got, want)
					}
				}
			}
		}
	})

	t.Run("each tool over HTTP", func(t *testing.T) {
		inShop, ofShop := func(a args) args { a["project"] = "shop"; return a }, args{"task_id": done}
		for role, m := range holders {
			a := m.httpAgent()
			for tool, arguments := range map[string]args{
				"list": inShop(args{}), "run_task": inShop(args{"task": "show"}), "run": inShop(args{"task_name": "show"}), "info": inShop(args{}),
				"session_start": {"workdir": "shop"}, "logs": ofShop, "wait": ofShop, "cancel": ofShop,
			} {
				r := a.call(tool, arguments)
				if refused := role == "worker" || role == "outsider"; r.isError != refused || refused && strings.Contains(r.structured, "shop's") {
					t.Errorf("%s, %s: %s", role, tool, r.text)
				}
			}
			if text, err := a.read("runclerk://executions/" + done); (err != nil) != (role == "worker" || role == "outsider") {
				t.Errorf("%s reads the record as %q: %v", role, text, err)
			}
			for tool, arguments := range map[string]args{
				"run_task": {"task": "show", "project": c.dir}, "session_start": {"workdir": c.dir}, "list": {"justfile": c.path("justfile")},
				"init": {"project_type": "go"}, "install_tool": {"tool": "node", "project": c.dir},
			} {
				if r := a.call(tool, arguments); !r.isError {
					t.Errorf("%s, %s on the server's disk: %s", role, tool, r.text)
				}
			}
		}
	})

	t.Run("no other project, and no other's work", func(t *testing.T) {
		olga, idle, bob := holders["outsider"].raw(), holders["worker"].raw(), c.bob.raw()
		for i, got := range []wire.Code{
			askRaw(t, olga, wire.OpLook, wire.Look{ID: done}), askRaw(t, olga, wire.OpLook, wire.Look{ID: "last"}),
			askRaw(t, olga, wire.OpTimeline, wire.Look{ID: done}), askRaw(t, olga, wire.OpFrames, wire.ReadFrames{ID: done}),
			askRaw(t, olga, wire.OpReviewRun, wire.Look{ID: waiting}), askRaw(t, olga, wire.OpReadRun, wire.ReadRun{ID: waiting}),
			askRaw(t, olga, wire.OpApprove, wire.Approve{ID: waiting}),
			askRaw(t, olga, wire.OpReject, wire.Look{ID: waiting}), askRaw(t, olga, wire.OpCancel, wire.Look{ID: waiting}),
			askRaw(t, olga, wire.OpRerun, wire.Rerun{Submission: submission(wire.Source{}), Of: done}),
			askRaw(t, olga, wire.OpFetch, wire.Fetch{Project: "other", Blobs: []wire.Digest{root}}),
			askRaw(t, olga, wire.OpList, wire.Source{Project: "other", Snapshot: root.String()}),
		} {
			if got != wire.NotFound {
				t.Errorf("request %d: %q, and should be NotFound", i, got)
			}
		}
		for i, got := range []wire.Code{
			askRaw(t, olga, wire.OpFetch, wire.Fetch{Project: "shop", Blobs: []wire.Digest{root}}), askRaw(t, olga, wire.OpOffer, wire.Offer{Project: "shop", Root: root}),
			askRaw(t, olga, wire.OpUpload, wire.Upload{Project: "shop"}), askRaw(t, olga, wire.OpPush, shop), askRaw(t, olga, wire.OpUntrust, shop),
			askRaw(t, olga, wire.OpReview, shop), askRaw(t, olga, wire.OpRun, wire.Run{Submission: submission(shop), Task: "show"}),
			askRaw(t, idle, wire.OpFetch, wire.Fetch{Project: "shop", Blobs: []wire.Digest{root}}),
			askRaw(t, bob, wire.OpDump, wire.Dump{Stream: wire.PrivateStream, Span: wire.Span{Last: 1}}),
			askRaw(t, bob, wire.OpList, wire.Source{Dir: c.dir}), askRaw(t, holders["admin"].raw(), wire.OpRun, wire.Run{Submission: submission(wire.Source{Dir: c.dir}), Task: "show"}),
		} {
			if got != wire.Forbidden {
				t.Errorf("request %d: %q, and should be Forbidden", i, got)
			}
		}
		for i, got := range []wire.Code{
			askRaw(t, idle, wire.OpFinish, wire.Report{ID: waiting, Instance: events.NewID(), Finished: events.Finished{Status: events.Succeeded}}),
			askRaw(t, idle, wire.OpNeed, wire.Need{ID: events.NewID(), For: waiting, Tool: "node@22"}),
			askRaw(t, idle, wire.OpOutput, wire.Bytes(frame.New(nil, waiting, [2]int64{}))),
			askRaw(t, bob, wire.OpRun, wire.Run{Submission: wire.Submission{ID: done, Source: shop}, Task: "show"}),
		} {
			if got != wire.Conflict {
				t.Errorf("request %d: %q, and should be Conflict", i, got)
			}
		}
		outside := shop
		outside.Justfile = c.path("justfile")
		notices, err := rpc.Call(t.Context(), olga, wire.OpNotices, wire.Filter{Project: "shop", Limit: 10})
		if len(holders["outsider"].history()) > 0 || err != nil || len(notices.Lines) > 0 || askRaw(t, bob, wire.OpList, outside) != wire.InvalidRequest {
			t.Errorf("the history, the notices (%s, %v) or a justfile are open", notices.Lines, err)
		}
	})

	t.Run("no forged actor, and no write to the log", func(t *testing.T) {
		forged := shop
		forged.Actor = "bob"
		view, err := rpc.Call(t.Context(), c.alice.raw(), wire.OpRun, wire.Run{Submission: submission(forged), Task: "deploy"})
		if err != nil || view.Execution.Actor != "alice" {
			t.Errorf("it is %q's: %v", view.Execution.Actor, err)
		}
		before := c.status().LogBytes
		for role, m := range holders {
			peer := m.raw()
			denied := func(what, subject string, err error) {
				check(t, err)
				check(t, peer.Conn.Flush())
				if last := peer.Conn.LastError(); last == nil || !strings.Contains(strings.ToLower(last.Error()), strings.ToLower(what+` to "`+subject+`"`)) {
					t.Errorf("%s, %s to %s: %v", role, what, subject, last)
				}
			}
			for _, subject := range []string{"api.local.approve", "api.one.finish", "api.runclerk.identify", "log", "$JS.API.STREAM.PURGE.LOG", "$SYS.REQ.SERVER.PING", "worker.one.x.assign", "inbox.one.x", "revoked"} {
				denied("publish", subject, peer.Conn.Publish(subject, []byte(`{"id":"`+waiting+`"}`)))
			}
			for _, subject := range []string{">", "api.>", "inbox.one.>", "worker.one.>", "log", "output.>", "_INBOX.>"} {
				_, err := peer.Conn.Subscribe(subject, func(*nats.Msg) {})
				denied("subscription", subject, err)
			}
			for _, reply := range []string{"log", "$JS.API.STREAM.PURGE.LOG", "api.local.stop"} {
				check(t, peer.Conn.PublishRequest(peer.Prefix+".hello", reply, []byte("{}")))
			}
			_, err := rpc.Call(t.Context(), peer, wire.OpHello, wire.Greet())
			check(t, err)
		}
		if after := c.status().LogBytes; after != before {
			t.Errorf("the log went from %d bytes to %d", before, after)
		}
		c.alice.await(waiting, events.AwaitingApproval)
		contains(t, c.bob.must("audit", "verify"), "0 missing, 0 altered")
	})
}
