package sandbox

import (
	"bufio"
	"encoding/gob"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/events"
)

// A request goes from the worker to a helper. A helper runs the worker's own binary, so the
// encoding never has to be compatible with another version.
type request struct {
	Op op

	// For opPrepare. A nil View means that of the previous request.
	View    *View
	Private []string // system files that the task must not read

	// For opRun, which carries stdout, stderr and perhaps stdin as descriptors.
	Command   commandID
	Argv, Env []string
	Dir       string
	Umask     fs.FileMode
	Grace     time.Duration
	Deadline  bool     // the last descriptor is its timer
	Prepared  bool     // opPrepare came just before, and the loopback it made must be kept
	Connect   []uint16 // the ports that Loopback.Listen opened

	Signal  syscall.Signal // for opSignal
	Session *SessionConfig // for opSession
}

type op uint8

const (
	opPrepare op = iota + 1
	opRun
	// These two are about the command that runs, and have no reply.
	opCancel
	opSignal
	// opSession is the first request to a session's helper, which then takes only the next two.
	opSession
	opLane // carries a lane's channels for commands and for questions, and has no reply
	opCount
)

// A commandID tells apart the commands of one helper.
type commandID uint64

// A question goes from a helper to the worker, about one command.
type question struct {
	Command commandID
	Changes []Change // for its judge
	// Gone says that the processes that it left have ended. That has no answer.
	Gone  bool
	Limit events.Limit // for which they were killed, if any
}

type reply struct {
	Result Result
	Error  string
	// Unavailable says that the machine caused the error, and not the view or the command.
	Unavailable bool
	Expired     bool   // the command was killed at its deadline
	MissingPin  string // see [MissingPinError]
	Lingers     bool   // the command left processes in its session
	Processes   int    // for opCount
}

// An unavailableError is a failure that no view could have avoided.
type unavailableError struct{ error }

func replyTo(result Result, err error) reply {
	if err == nil {
		return reply{Result: result}
	}
	if missing, ok := errors.AsType[MissingPinError](err); ok {
		return reply{MissingPin: missing.Path}
	}
	return reply{Error: err.Error(), Unavailable: errors.As(err, new(unavailableError))}
}

const maxDescriptors = 4

// A channel carries messages and descriptors over a unix socket.
// One goroutine may send while another receives.
type channel struct {
	fd      int
	file    *os.File
	conn    syscall.RawConn
	buffer  *bufio.Reader
	encoder *gob.Encoder
	decoder *gob.Decoder

	outgoing []byte // rights to attach to the next write
	incoming []int  // descriptors that came with the message being read
	control  []byte
}

func newChannel(fd int) *channel {
	c := &channel{fd: fd, file: os.NewFile(uintptr(fd), "sandbox channel"), control: make([]byte, unix.CmsgSpace(4*maxDescriptors))}
	c.conn, _ = c.file.SyscallConn() // fails only for a nil file
	c.buffer = bufio.NewReaderSize(c, 16<<10)
	c.encoder, c.decoder = gob.NewEncoder(c), gob.NewDecoder(c.buffer)
	return c
}

// channelPair returns the worker's end, which uses Go's poller, and the helper's, which blocks.
func channelPair() (*channel, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	if err := unix.SetNonblock(fds[0], true); err != nil {
		closeAll(fds[:]...)
		return nil, nil, err
	}
	return newChannel(fds[0]), os.NewFile(uintptr(fds[1]), "sandbox channel"), nil
}

func (c *channel) send(message any, fds ...int) error {
	c.outgoing = nil
	if len(fds) > 0 {
		c.outgoing = unix.UnixRights(fds...)
	}
	return c.encoder.Encode(message)
}

func (c *channel) receive(message any) ([]int, error) {
	err := c.decoder.Decode(message)
	fds := c.incoming
	c.incoming = nil
	if err != nil {
		closeAll(fds...)
		return nil, err
	}
	return fds, nil
}

func (c *channel) Write(p []byte) (written int, err error) {
	waitErr := c.conn.Write(func(fd uintptr) bool {
		for written < len(p) {
			var n int
			n, err = unix.SendmsgN(int(fd), p[written:], c.outgoing, nil, unix.MSG_NOSIGNAL)
			if err == nil {
				written, c.outgoing = written+n, nil
			} else if !errors.Is(err, unix.EINTR) {
				break
			}
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	return written, errors.Join(err, waitErr)
}

func (c *channel) Read(p []byte) (n int, err error) {
	var controlLen int
	waitErr := c.conn.Read(func(fd uintptr) bool {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			n, controlLen, _, _, err = unix.Recvmsg(int(fd), p, c.control, unix.MSG_CMSG_CLOEXEC)
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if err = errors.Join(err, waitErr); err != nil {
		return 0, err
	}
	if n == 0 {
		return 0, io.EOF
	}
	messages, err := unix.ParseSocketControlMessage(c.control[:controlLen])
	if len(messages) > 0 {
		c.incoming, err = unix.ParseUnixRights(&messages[0])
	}
	return n, err
}

func closeAll(fds ...int) {
	for _, fd := range fds {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
}
