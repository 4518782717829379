package attach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/runclerk/runclerk/events/wire"
)

// isStream reports whether a stdin is passed on. A terminal is not: the command has none, and must not take what is typed ahead.
func isStream(stdin *os.File) bool {
	info, err := stdin.Stat()
	if err != nil || info.IsDir() {
		return false
	}
	if info.Mode()&os.ModeCharDevice == 0 {
		return true
	}
	null, err := os.Stat(os.DevNull)
	return err == nil && !os.SameFile(info, null) && !term.IsTerminal(int(stdin.Fd()))
}

// isReadable reports whether a file has data, or its end, to be read at once.
func isReadable(file *os.File) (readable bool) {
	conn, err := file.SyscallConn()
	if err != nil {
		return false
	}
	_ = conn.Control(func(fd uintptr) { // It fails only for a closed file, which has nothing to read.
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		readable = ready > 0
	})
	return readable
}

func sameFile(a, b *os.File) bool {
	first, err := a.Stat()
	if err != nil {
		return false
	}
	second, err := b.Stat()
	return err == nil && os.SameFile(first, second)
}

// feed passes on stdin until that or the command has ended. It reads only as fast as the command does.
func (j *job) feed(ctx context.Context) error {
	feed := wire.Feed{ID: j.id}
	buffer := make([]byte, wire.MaxFeedBytes)
	for !feed.End {
		n, err := readAvailable(j.Stdin, buffer)
		if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("reading stdin: %w", err)
		}
		feed.Data, feed.End = buffer[:n], err != nil
		if taken, err := j.Client.Feed(ctx, feed); !taken {
			return err
		}
		feed.Offset += int64(n)
	}
	return nil
}

// readAvailable waits for some input, and then takes all that needs no more waiting. So a line leaves at once,
// and a flood in few requests.
func readAvailable(file *os.File, buffer []byte) (total int, err error) {
	for err == nil && total < len(buffer) && (total == 0 || isReadable(file)) {
		var n int
		n, err = file.Read(buffer[total:])
		total += n
	}
	return total, err
}
