package sandbox

import (
	"errors"
	"io"
	"os"
	"reflect"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/ops/plumbing/panics"
)

const (
	// A pipe grows once this much has come through it: growing costs more than a small task's output.
	floodBytes     = 256 << 10
	largePipeBytes = 1 << 20
	// Past a quota of 64 MiB, all new pipes of the user shrink to two pages. We take a quarter at most.
	maxLargePipes = 16
)

// streams connects a command's standard descriptors to its readers and writers. They are always
// pipes, even to a file: a task can reopen a pipe as /dev/stdout, and learns nothing else from it.
type streams struct {
	theirs  []int // stdout, stderr and perhaps stdin
	outputs []*output
	input   *os.File
	stdin   io.Reader
	copying panics.WaitGroup
}

// openStreams makes a command's pipes. With lasting, processes may write to them after the command's end.
func openStreams(c *Command, largePipes chan struct{}, lasting bool) (*streams, error) {
	s := &streams{stdin: c.Stdin}
	for _, writer := range []io.Writer{c.Stdout, c.Stderr} {
		if writer == nil {
			writer = io.Discard
		}
		if len(s.outputs) == 1 && reflect.ValueOf(writer).Comparable() && writer == s.outputs[0].writer {
			s.theirs = append(s.theirs, s.theirs[0])
			continue
		}
		pipe, err := s.pipe(0)
		if err != nil {
			return nil, err
		}
		s.outputs = append(s.outputs, &output{pipe: pipe, writer: writer, largePipes: largePipes, lasting: lasting})
	}
	if c.Stdin != nil {
		var err error
		if s.input, err = s.pipe(1); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// pipe returns one end of a new pipe, and adds the other to theirs. An error abandons the streams.
func (s *streams) pipe(ours int) (*os.File, error) {
	var ends [2]int
	err := unix.Pipe2(ends[:], unix.O_CLOEXEC)
	if err == nil {
		s.theirs = append(s.theirs, ends[1-ours])
		_, err = unix.FcntlInt(uintptr(ends[ours]), unix.F_SETFL, unix.O_NONBLOCK)
		if err == nil {
			return os.NewFile(uintptr(ends[ours]), "task pipe"), nil
		}
		closeAll(ends[ours])
	}
	s.abandon()
	return nil, os.NewSyscallError("pipe", err)
}

func (s *streams) closeTheirs() {
	for i, fd := range s.theirs {
		if i == 0 || fd != s.theirs[0] {
			closeAll(fd)
		}
	}
}

// abandon releases streams that were never started.
func (s *streams) abandon() {
	s.closeTheirs()
	for _, o := range s.outputs {
		_ = o.pipe.Close()
	}
	if s.input != nil {
		_ = s.input.Close()
	}
}

func (s *streams) start() {
	s.closeTheirs()
	for _, o := range s.outputs {
		s.copying.Go(o.copy)
	}
	if s.input != nil {
		// Nobody waits for this: the reader may block for ever, and a task need not read its input.
		go func() {
			_, _ = io.Copy(s.input, s.stdin)
			_ = s.input.Close()
		}()
	}
}

// finish delivers what the ended tree wrote. It does not wait for end of file, because a task may
// have passed its pipe to a process outside the tree.
func (s *streams) finish() {
	for _, o := range s.outputs {
		_ = o.pipe.SetReadDeadline(time.Unix(1, 0)) // fails if the copy is already done
	}
	if s.input != nil {
		_ = s.input.Close()
	}
	s.copying.Wait()
}

// An output reads one pipe.
type output struct {
	pipe       *os.File
	writer     io.Writer
	largePipes chan struct{}
	lasting    bool // it is closed only when its last writer has gone

	total    int64
	large    bool
	ended    bool // its last writer has gone
	draining bool // the tree has ended, and only the bytes that were then in the pipe are left
	left     int
}

func (o *output) copy() {
	var err error
	defer func() { o.close(err) }()
	if _, ok := o.writer.(io.ReaderFrom); ok {
		_, err = io.Copy(o.writer, o)
	} else {
		err = o.copyThroughBuffer()
	}
}

// close drains and closes the pipe once the copy has ended. If the writer failed, it has the error already, and
// the task must not block or die because of that. Only EPIPE is passed on, as the end of a shell's pipeline would.
func (o *output) close(copyErr error) {
	if !errors.Is(copyErr, unix.EPIPE) {
		_, _ = io.Copy(io.Discard, o)
	}
	if o.lasting && !o.ended && !errors.Is(copyErr, unix.EPIPE) {
		go o.discardLate()
	} else {
		o.closePipe()
	}
}

// discardLate drops what background processes write, which would otherwise block them or end them with SIGPIPE.
func (o *output) discardLate() {
	const pause = time.Millisecond // Without it, a process that floods the pipe takes a core from the worker.
	defer o.closePipe()
	buffer := make([]byte, 32<<10)
	for {
		n, err := o.pipe.Read(buffer)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded): // It was set at the command's end.
			_ = o.pipe.SetReadDeadline(time.Time{})
		case err != nil:
			return
		case n == len(buffer):
			time.Sleep(pause)
		}
	}
}

func (o *output) closePipe() {
	_ = o.pipe.Close()
	if o.large {
		<-o.largePipes
	}
}

// copyThroughBuffer starts small, since most tasks print little.
func (o *output) copyThroughBuffer() error {
	buffer := make([]byte, 512)
	for {
		n, err := o.Read(buffer)
		if err != nil {
			return err
		}
		if _, err := o.writer.Write(buffer[:n]); err != nil {
			return err
		}
		if n == len(buffer) && n < floodBytes {
			buffer = make([]byte, 8*n)
		}
	}
}

func (o *output) Read(p []byte) (int, error) {
	if !o.draining {
		n, err := o.pipe.Read(p)
		o.total += int64(n)
		if o.total >= floodBytes && !o.large {
			o.enlarge()
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			o.ended = errors.Is(err, io.EOF)
			o.draining = o.ended
			return n, err
		}
		o.draining = true
		o.control(func(fd int) { o.left, _ = unix.IoctlGetInt(fd, unix.TIOCINQ) })
	}
	if o.left == 0 {
		return 0, io.EOF
	}
	var n int
	var err error
	o.control(func(fd int) { n, err = unix.Read(fd, p[:min(len(p), o.left)]) })
	if err != nil || n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	o.left -= n
	return n, nil
}

func (o *output) enlarge() {
	select {
	case o.largePipes <- struct{}{}:
		o.large = true
		// A refusal only costs speed.
		o.control(func(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, largePipeBytes) })
	default:
	}
}

func (o *output) control(use func(fd int)) {
	if conn, err := o.pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { use(int(fd)) })
	}
}
