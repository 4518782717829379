package datadir

import (
	"fmt"
	"net"
	"os"
)

// maxSocketPath is what fits in a socket's address on both Linux and macOS.
const maxSocketPath = 103

// withSocket calls use with an address of the daemon's socket. A deep directory is reached through
// a descriptor, which Linux can name in few bytes.
func withSocket[T any](d Dir, use func(*net.UnixAddr) (T, error)) (none T, err error) {
	path := d.Path(Socket)
	if len(path) > maxSocketPath {
		dir, err := os.Open(string(d))
		if err != nil {
			return none, err
		}
		defer dir.Close()
		path = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), Socket)
	}
	return use(&net.UnixAddr{Net: "unix", Name: path})
}

// Dial connects to the daemon.
func (d Dir) Dial() (net.Conn, error) {
	return withSocket(d, func(addr *net.UnixAddr) (net.Conn, error) { return net.DialUnix("unix", nil, addr) })
}

// Listen replaces the daemon's socket. The caller must hold [Lock].
func (d Dir) Listen() (net.Listener, error) {
	return withSocket(d, func(addr *net.UnixAddr) (net.Listener, error) {
		_ = os.Remove(d.Path(Socket)) // If one stays in the way, listening says so.
		listener, err := net.ListenUnix("unix", addr)
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false) // The address may mean something else by then.
		return listener, os.Chmod(d.Path(Socket), 0o600)
	})
}
