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
	// closeGrace is how long open calls get to finish after the input ends. They then get as long again to answer with
	// the current status of their work.
	closeGrace = time.Second
)

// ServeStdio serves one client until its input or ctx ends. Open calls are answered first, and
// their work goes on.
func (s *Server) ServeStdio(ctx context.Context, in io.Reader, out io.Writer) error {
	answers := &answers{out: out, settled: make(chan struct{}, 1), batches: map[jsonrpc.ID]*batch{}}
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
	batches map[jsonrpc.ID]*batch // by the id of each call that a batch waits for

	batching bool // the client's version has batches; only the reader of its input uses this
}

// Write takes one whole message.
func (a *answers) Write(message []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !bytes.Contains(message[:min(len(message), 64)], []byte(`"method":`)) {
		a.open--
		if a.open == 0 {
			select {
			case a.settled <- struct{}{}:
			default:
			}
		}
	}
	if gathered, err := a.gather(message); gathered {
		return len(message), err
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
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF")))
		if accepted, failure := a.accept(line); failure != nil {
			a.expect(1)
			_, _ = a.Write(append(refusal(line, failure), '\n')) // If the client has gone, its input ends too.
		} else if _, err := messages.Write(accepted); err != nil {
			return err
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// readLine reads a line. Once it is past maxLineBytes, the rest is discarded.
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

// accept returns the messages of a line, each ended by a line break, and expects their answers.
func (a *answers) accept(line []byte) ([]byte, *jsonrpc.Error) {
	switch {
	case len(line) == 0:
		return nil, nil
	case len(line) > maxLineBytes:
		return nil, invalid(fmt.Sprintf("the message is over the limit of %d MiB: pass long text in a file", maxLineBytes>>20))
	case !json.Valid(line):
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: "the line is not JSON: send one JSON-RPC message on each line"}
	case line[0] == '[':
		return a.openBatch(line)
	}
	call, failure := decodeCall(line)
	if call != nil {
		a.expect(1)
		if call.Method == "initialize" {
			a.batching = batching(call)
		}
	}
	return append(line, '\n'), failure
}

// decodeCall checks one message, and returns it if it is a request that wants an answer.
func decodeCall(data []byte) (*jsonrpc.Request, *jsonrpc.Error) {
	if data[0] != '{' {
		return nil, invalid("this is not a JSON-RPC message, which is an object")
	}
	message, err := jsonrpc.DecodeMessage(data)
	if err != nil {
		return nil, invalid("this is not a JSON-RPC message: " + err.Error())
	}
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
		return request, nil
	}
	return nil, nil
}

func invalid(message string) *jsonrpc.Error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: message}
}

// refusal returns the answer to a bad message, with its id if it has one.
func refusal(message []byte, failure *jsonrpc.Error) []byte {
	var request struct{ ID json.RawMessage }
	if json.Unmarshal(message, &request) != nil || len(request.ID) > 0 && bytes.ContainsAny(request.ID[:1], "{[tf") {
		request.ID = nil
	}
	reply, _ := json.Marshal(struct { // All of it was just decoded or made here.
		Version string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Error   *jsonrpc.Error  `json:"error"`
	}{"2.0", request.ID, failure})
	return reply
}
