package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/runclerk/runclerk/e2e/bench/scale"
)

func freeAddress() string {
	listener := got(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func scrape(address string) string {
	resp := got(http.Get("http://" + address + "/metrics")) //nolint:bodyclose // It is, through got.
	defer resp.Body.Close()
	return string(got(io.ReadAll(resp.Body)))
}

// longHistory times the commands that read a history of each size, a scrape, and the console.
func longHistory(l *lab) {
	for _, n := range *executions {
		dir := filepath.Join(l.root, fmt.Sprint("scale", n))
		must(os.Mkdir(dir, 0o755))
		for _, row := range got(scale.Measure(context.Background(), binary(), dir, n)) {
			verdict(fmt.Sprintf("%s, at %d", row.Name, n), row.Measured, row.Target, row.Met)
		}
		metrics := freeAddress()
		filled := l.in("project", "RUNCLERK_HOME="+filepath.Join(dir, "data"))
		must(os.WriteFile(filepath.Join(dir, "data", "config.toml"), []byte("metrics_listen = '"+metrics+"'\n"), 0o600))
		filled.cli("stop")
		filled.cli("status")
		under(fmt.Sprintf("a scrape, at %d", n), medians(20, func() { scrape(metrics) })[0], 20*time.Millisecond)
		consolePages(filled, n)
		filled.cli("stop")
		must(os.RemoveAll(dir))
	}
}
