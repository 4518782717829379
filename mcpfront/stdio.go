package mcpfront

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	maxLineBytes = 8 << 20
	// After its input ends, the server gives open calls this long to finish by themselves, and as
	// long again to answer with how their work stands.
	closeGrace = time.Second
)

// ServeStdio serves one client until its input or ctx ends. Open calls are answered first, and
// their work goes on.
func (s *Server) ServeStdio(ctx context.Context, in io.Reader, out io.Writer) error {
	answers := &answers{out: out, settled: make(chan struct{}, 1)}
	messages, feed := io.Pipe()
	go func() {
		err := answers.filter(in, feed)
		answers.await()
		s.close()
		answers.await()
		feed.CloseWithError(err)
	}()
	defer context.AfterFunc(ctx, func() {
		s.close()
		answers.await()
		feed.Close()
	})()
	err := s.mcp.Run(context.WithoutCancel(ctx), &mcp.IOTransport{Reader: messages, Writer: answers, MaxLineLength: 2 * maxLineBytes})
	if s.closing.Err() != nil {
		return nil
	}
	return err
}

// answers is the server's output. It counts the calls that are yet to be answered.
type answers struct {
	mu      sync.Mutex
	out     io.Writer
	open    int
	settled chan struct{}
}

// Write takes one whole message.
func (a *answers) Write(message []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !bytes.Contains(message[:min(len(message), 64)], []byte(`"method":`)) {
		if a.open--; a.open == 0 {
			select {
			case a.settled <- struct{}{}:
			default:
			}
		}
	}
	return a.out.Write(message)
}

func (a *answers) Close() error { return nil }

func (a *answers) expect(n int) (open int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open += n
	return a.open
}

func (a *answers) await() {
	for timeout := time.After(closeGrace); a.expect(0) > 0; {
		select {
		case <-a.settled:
		case <-timeout:
			return
		}
	}
}

// filter passes on the lines that are messages, and answers the others with an error. The SDK
// would end the session at the first of those.
func (a *answers) filter(in io.Reader, messages io.Writer) error {
	lines := bufio.NewReaderSize(in, 64<<10)
	for {
		line, err := readLine(lines)
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))); len(line) > 0 {
			if failure := a.check(line); failure != nil {
				a.refuse(line, failure)
			} else if _, err := messages.Write(append(line, '\n')); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// readLine keeps little more of a line than the limit.
func readLine(r *bufio.Reader) (line []byte, err error) {
	for {
		part, err := r.ReadSlice('\n')
		if len(line) <= maxLineBytes {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func (a *answers) check(line []byte) *jsonrpc.Error {
	switch {
	case len(line) > maxLineBytes:
		return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: fmt.Sprintf("the message is over the limit of %d MiB: pass long text in a file", maxLineBytes>>20)}
	case !json.Valid(line):
		return &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: "the line is not JSON: send one JSON-RPC message on each line"}
	case line[0] != '{':
		return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "the line is not a JSON-RPC message: send one object on each line, and no batches"}
	}
	message, err := jsonrpc.DecodeMessage(line)
	if err != nil {
		return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "the line is not a JSON-RPC message: " + err.Error()}
	}
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
		a.expect(1)
	}
	return nil
}

func (a *answers) refuse(line []byte, failure *jsonrpc.Error) {
	var request struct{ ID json.RawMessage }
	if json.Unmarshal(line, &request) != nil || len(request.ID) > 0 && bytes.ContainsAny(request.ID[:1], "{[tf") {
		request.ID = nil
	}
	reply, _ := json.Marshal(struct { // All of it was just decoded or made here.
		Version string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Error   *jsonrpc.Error  `json:"error"`
	}{"2.0", request.ID, failure})
	a.expect(1)
	_, _ = a.Write(append(reply, '\n')) // If the client has gone, its input ends too.
}
