package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"sync"
)

// A server is an MCP server on stdio. This client does the least that it can, the same for every
// server, since it shares the cores with what it times.
type server struct {
	cmd   *exec.Cmd
	stdin io.WriteCloser

	mu      sync.Mutex
	lastID  int
	waiting map[int]chan []byte
}

func (l *lab) start(program string, args ...string) *server {
	s := &server{cmd: l.command(program, args...), waiting: map[int]chan []byte{}}
	s.stdin = got(s.cmd.StdinPipe())
	stdout := got(s.cmd.StdoutPipe())
	must(s.cmd.Start())
	l.later(s.close)
	go s.read(stdout)
	return s
}

func (l *lab) serve(program string, args ...string) *server {
	s := l.start(program, args...)
	s.request("initialize", `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`)
	got(io.WriteString(s.stdin, `{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n"))
	return s
}

func (l *lab) ours() *server { return l.serve(binary(), "mcp") }

func (l *lab) miseMCP() *server { return l.serve(tool("mise"), "mcp") }

func (s *server) close() {
	s.stdin.Close()
	_ = s.cmd.Wait() // It may have been closed before.
}

func (s *server) read(stdout io.Reader) {
	for lines := bufio.NewReaderSize(stdout, 1<<20); ; {
		line, err := lines.ReadBytes('\n')
		s.mu.Lock()
		if err != nil {
			for _, reply := range s.waiting {
				close(reply)
			}
			s.mu.Unlock()
			return
		}
		_, rest, _ := bytes.Cut(line[:min(len(line), 60)], []byte(`"id":`))
		digits, _, _ := bytes.Cut(rest, []byte(","))
		if id, err := strconv.Atoi(string(digits)); err == nil && s.waiting[id] != nil {
			s.waiting[id] <- line
			delete(s.waiting, id)
		}
		s.mu.Unlock()
	}
}

func (s *server) request(method, params string) { checkReply(s.exchange(method, params)) }

// exchange returns the reply, whatever it says.
func (s *server) exchange(method, params string) []byte {
	reply := make(chan []byte, 1)
	s.mu.Lock()
	s.lastID++
	s.waiting[s.lastID] = reply
	message := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", s.lastID, method, params)
	s.mu.Unlock()
	got(io.WriteString(s.stdin, message))
	return <-reply
}

func checkReply(reply []byte) {
	if len(reply) == 0 {
		must(errors.New("the MCP server went away"))
	}
	if !bytes.Contains(reply[:min(len(reply), 80)], []byte(`"result"`)) || bytes.Contains(reply[max(0, len(reply)-200):], []byte(`"isError":true`)) {
		must(fmt.Errorf("the MCP server said: %.1000s", reply))
	}
}

func toolCall(name, arguments string) string {
	return fmt.Sprintf(`{"name":%q,"arguments":%s}`, name, arguments)
}

// calling returns a function that calls a tool.
func (s *server) calling(name, arguments string) func() {
	params := toolCall(name, arguments)
	return func() { s.request("tools/call", params) }
}

func (s *server) running(task string) func() {
	return s.calling("run_task", fmt.Sprintf(`{"task":%q}`, task))
}

func (s *server) reading(uri string) func() {
	return func() { s.request("resources/read", fmt.Sprintf(`{"uri":%q}`, uri)) }
}
