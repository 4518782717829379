package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/runclerk/runclerk/events/wire"
)

// post sends a message to /mcp, with any further headers as names and values in turn.
func (m member) post(body string, headers ...string) *http.Response {
	m.t.Helper()
	req, err := http.NewRequestWithContext(m.t.Context(), http.MethodPost, m.url+"/mcp", strings.NewReader(body))
	check(m.t, err)
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := m.RoundTrip(req)
	check(m.t, err)
	return resp
}

func (m member) answers(status int, body string, headers ...string) string {
	m.t.Helper()
	resp := m.post(body, headers...)
	defer resp.Body.Close()
	content, _ := io.ReadAll(resp.Body)
	if resp.StatusCode != status {
		m.t.Errorf("%.100s with %q: %s, and should be %d: %s", body, headers, resp.Status, status, content)
	}
	return string(content)
}

func TestTeamServesPushedProjectsOverHTTP(t *testing.T) {
	c := newCrew(t, files{"justfile": recipes("show:\n@cat note; echo changed > note"), "note": "pushed\n"})
	c.worker("one")
	a := c.alice.httpAgent()
	if tools, err := a.ListTools(t.Context(), nil); err != nil || len(tools.Tools) == 0 {
		t.Errorf("the tools are %v: %v", tools, err)
	}
	contains(t, a.refused(wire.NoProject, "list", nil).text, "runclerk push")
	contains(t, c.alice.cli("push").stderr, "runclerk trust --project shop")
	c.write(files{"note": "not pushed\n"})
	c.bob.in(c.home).must("trust", "--project", "shop", "--yes")
	contains(t, a.must("session_start", args{"workdir": "shop"}).text, "shop")
	a.wantStdout("pushed\n", "run_task", args{"task": "show", "project": "shop"})
	for _, uri := range []string{"mise://tasks", "mise://config", "mise://env", "mise://tools"} {
		if text, err := a.read(uri); err != nil || strings.Contains(text, "data-one") {
			t.Errorf("%s is %s: %v", uri, text, err)
		}
	}
	contains(t, a.must("list_commands", nil).text, "install")
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run_task","arguments":{"task":"show"}%s}}`
	for _, version := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"} {
		contains(t, c.alice.answers(200, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"`+version+`","capabilities":{},"clientInfo":{"name":"old","version":"1"}}}`), version)
		contains(t, c.alice.answers(200, fmt.Sprintf(call, ""), "Mcp-Protocol-Version", version), `"stdout":"pushed\n"`, `"actor":"alice"`)
	}
	const meta = `,"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":{"name":"new","version":"1"}}`
	contains(t, c.alice.answers(200, fmt.Sprintf(call, meta), "Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call", "Mcp-Name", "run_task"), `"stdout":"pushed\n"`)
	if c.read("note") != "not pushed\n" {
		t.Error("a run over HTTP changed the pusher's tree")
	}

	const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	c.alice.answers(200, ping, "Origin", c.url)
	c.alice.answers(403, ping, "Origin", "https://other.example")
	c.alice.answers(403, ping, "Sec-Fetch-Site", "cross-site")
	contains(t, c.alice.answers(403, ping, "Host", "other.example"), "--url")
	c.alice.answers(413, ping+strings.Repeat(" ", 8<<20))
	for _, token := range []string{"", "rck_unknown"} {
		member{c.world, c.url, token}.answers(401, ping)
	}
	c.server.stop(syscall.SIGTERM)
	c.flags = append(c.flags, "--behind-tls-proxy", "--url", "https://other.example")
	c.start()
	c.alice.answers(200, ping, "Host", "other.example", "Origin", "https://other.example")
}

func TestTeamKeepsTokensOffThePlainNetwork(t *testing.T) {
	w := newWorld(t, files{"justfile": recipes("ok:\n@echo ok")})
	w.fails("--behind-tls-proxy", "serve", "--listen", ":0")
	w.with("RUNCLERK_SERVER=http://runclerk.invalid", "RUNCLERK_TOKEN=x").fails("in the clear", "run", "ok")

	// The standard library's own test certificate is good for 127.0.0.1.
	model := httptest.NewTLSServer(nil)
	model.Close()
	key, err := x509.MarshalPKCS8PrivateKey(model.TLS.Certificates[0].PrivateKey)
	check(t, err)
	w.write(files{
		"../cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: model.Certificate().Raw})),
		"../key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	})
	token := w.must("token", "create", "carol", "--role", "reviewer")
	server := w.service("serve", "--listen", "127.0.0.1:0", "--slots", "1", "--tls-cert", "../cert.pem", "--tls-key", "../key.pem")
	var url string
	server.until("it says its address", func() bool {
		_, rest, _ := strings.Cut(server.log(), "https://")
		end := strings.IndexAny(rest, "\" ")
		url = "https://" + rest[:max(end, 0)]
		return end > 0
	})
	if status, _ := fetchURL(strings.Replace(url, "https", "http", 1) + "/readyz"); status == http.StatusOK {
		t.Error("the TLS port answers plain HTTP")
	}

	carol := w.with("RUNCLERK_HOME=" + w.path("../carol"))
	login := func(w *world, token string) string {
		cmd := w.command("login", url)
		cmd.Stdin = strings.NewReader(token)
		return w.finish(cmd).stderr
	}
	contains(t, login(carol, token), "not trusted", "RUNCLERK_CA_FILE")
	knowing := carol.with("RUNCLERK_CA_FILE=../cert.pem")
	contains(t, login(knowing, "rck_wrong\n"), "unknown, expired or revoked")
	contains(t, login(knowing, token), "logged in as carol")
	saved, err := os.ReadDir(w.path("../carol"))
	check(t, err)
	for _, entry := range saved {
		if info, err := entry.Info(); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("others can read %s", entry.Name())
		}
	}
	carol.trust()
	if out, r := carol.must("run", "ok"), carol.show("last"); out != "ok\n" || r.Actor != "carol" || r.Snapshot == "" {
		t.Errorf("it printed %q, as %+v", out, r)
	}
	carol.with("RUNCLERK_SERVER=https://127.0.0.1:1").fails("there is no token", "history")
	carol.must("logout")
	if carol.exists("../carol/" + saved[0].Name()) {
		t.Error("the login is still saved")
	}
}
