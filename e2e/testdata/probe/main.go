// Probe does for the tests' tasks what a shell cannot.
package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"syscall"
	"time"
)

func main() {
	if err := probe(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func probe(action, arg string) error {
	switch action {
	case "tcp", "unix":
		conn, err := net.Dial(action, arg)
		if err != nil {
			return err
		}
		return conn.Close()
	case "get": // through the proxy, although the server is on the loopback
		proxy, err := url.Parse(os.Getenv("HTTP_PROXY"))
		if err != nil {
			return err
		}
		resp, err := (&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}).Get(arg)
		if err == nil && resp.StatusCode != http.StatusOK {
			err = errors.New(resp.Status)
		}
		return err
	case "greet": // one visitor
		listener, err := net.Listen("tcp", arg)
		if err != nil {
			return err
		}
		conn, err := listener.Accept()
		if err == nil {
			_, err = io.WriteString(conn, "hello")
		}
		return err
	case "hold": // MiB, until killed unless a further argument says otherwise
		size, _ := strconv.Atoi(arg)
		_, err := syscall.Mmap(-1, 0, size<<20, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_POPULATE)
		if err == nil && len(os.Args) == 3 {
			time.Sleep(time.Minute)
		}
		return err
	}
	return fmt.Errorf("no probe %q", action)
}
