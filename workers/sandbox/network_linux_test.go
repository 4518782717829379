package sandbox

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"
)

// listen returns the address of a server of the test's.
func (w *world) listen(network, address string) string {
	listener, err := net.Listen(network, address)
	w.must(err)
	w.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func TestHostSocketsAreUnreachable(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world) {
		w.outside(`mkdir ../tools`)
		w.mount(Mount{Path: w.path("tools")})
		addresses := []string{w.path("daemon"), fmt.Sprint("@sandbox-test-", w.view.Level, os.Getpid())}
		if w.view.Level == landlock || landlockABI() >= abiUnixSockets {
			addresses = append(addresses, w.path("tools/s"), w.path("project/s"))
		}
		for _, address := range addresses {
			w.denied("probe send unix " + w.listen("unix", address))
		}
		w.view.Sockets = []string{w.listen("unix", w.path("granted"))}
		if w.view.Level == landlock && landlockABI() < abiUnixSockets {
			w.refused("socket")
			return
		}
		w.inside(`probe send unix $W/granted`)
		w.denied(`probe send unix $W/daemon`)
	}, full, landlock)
}

func TestHostServersReceiveNothing(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world) {
		for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
			w.denied("probe send tcp " + w.listen("tcp", address))

			server, err := net.ListenPacket("udp", address)
			w.must(err)
			defer server.Close()
			w.run("probe send udp " + server.LocalAddr().String())
			control, err := net.Dial("udp", server.LocalAddr().String())
			w.must(err)
			defer control.Close()
			fmt.Fprint(control, "control")
			first := make([]byte, 16)
			n, _, err := server.ReadFrom(first)
			if err != nil || string(first[:n]) != "control" {
				w.Errorf("the first datagram is %q (%v)", first[:n], err)
			}
		}
	}, full, landlock)
}

func TestOwnServersWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	w.start(`probe self tcp 127.0.0.1:8080`)
	w.inside(`probe self tcp 127.0.0.1:8080; probe self tcp localhost:80; probe self tcp [::1]:8080`)
	w.inside(`probe self unix own; probe self unix /tmp/own; probe self unix @own`)
}

type attachFunc func(Loopback) ([]string, func(), error)

func (f attachFunc) Attach(lo Loopback) ([]string, func(), error) { return f(lo) }

func TestLoopbackListen(t *testing.T) {
	t.Parallel()
	atLevels(t, func(w *world) {
		var port uint16 // whichever is free at first, and then that one again
		var received []byte
		w.network = attachFunc(func(lo Loopback) ([]string, func(), error) {
			if lo.Private() != (w.view.Level == full) {
				w.Errorf("Private() = %t", lo.Private())
			}
			listener, err := lo.Listen(port)
			if err != nil {
				return nil, nil, err
			}
			if lo.Private() { // on the host's, anyone may take it meanwhile
				port = listener.Addr().(*net.TCPAddr).AddrPort().Port()
			}
			return []string{"PROXY=" + listener.Addr().String()}, func() {
				_ = listener.(*net.TCPListener).SetDeadline(time.Now().Add(20 * time.Second))
				if conn, err := listener.Accept(); err == nil {
					received, _ = io.ReadAll(conn)
					conn.Close()
				}
			}, nil
		})
		if w.view.Level == landlock && landlockABI() < abiTCP {
			w.refused("network")
			return
		}
		for range 3 {
			received = nil
			w.inside(`probe send tcp $PROXY`)
			if string(received) != "hello" {
				w.Errorf("received %q", received)
			}
		}
		if w.view.Level != off {
			w.denied(`[ -z "$PROXY" ] || probe send tcp $PROXY; probe send tcp ` + w.listen("tcp", "127.0.0.1:0"))
		}
	}, full, landlock, off)
}

// A process that the worker has just forked has a copy of every socket, until it executes its program.
func TestACopyOfAListenerDoesNotKeepItsPort(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	w.network = attachFunc(func(lo Loopback) ([]string, func(), error) {
		listener, err := lo.Listen(5432)
		if err != nil {
			return nil, nil, err
		}
		copied, err := listener.(*net.TCPListener).File()
		w.Cleanup(func() { copied.Close() })
		return nil, func() { listener.Close() }, err
	})
	for range 2 {
		w.prints(`echo ran`, "ran")
	}
}

func TestLoopbackDial(t *testing.T) {
	t.Parallel()
	w := newWorld(t, full)
	loopbacks := make(chan Loopback, 1)
	w.network = attachFunc(func(lo Loopback) ([]string, func(), error) {
		loopbacks <- lo
		return nil, func() {}, nil
	})
	for _, address := range []string{"127.0.0.1:3000", "[::1]:3000"} {
		task := w.start(`probe greet ` + address)
		lo := <-loopbacks
		conn, err := lo.Dial(3000)
		w.must(err)
		if got, _ := io.ReadAll(conn); string(got) != "hello" {
			t.Errorf("read %q", got)
		}
		conn.Close()
		_, err = task.wait()
		w.must(err)
		if _, err := lo.Listen(0); err == nil {
			t.Error("the loopback outlived its command")
		}
	}
	w.network = attachFunc(func(Loopback) ([]string, func(), error) { return nil, nil, io.ErrNoProgress })
	w.refused("network")
}

func TestLandlockLevelListensOnlyOnGrantedPorts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, landlock)
	w.denied(`probe self tcp 127.0.0.1:0`)
	taken := netip.MustParseAddrPort(w.listen("tcp", "127.0.0.1:0"))
	w.view.Ports = []uint16{taken.Port()}
	if landlockABI() < abiTCP {
		w.refused("network")
		return
	}
	w.inside(fmt.Sprint(`probe self tcp 127.0.0.2:`, taken.Port())) // the number is ours, so free there
	w.denied(`probe self tcp 127.0.0.1:0`)
}
