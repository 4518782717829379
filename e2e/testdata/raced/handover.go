// This file is added to cmd/runclerk when the end-to-end tests run with -race, and is in no release.
// It moves each long-lived process to the build with the race detector, which lies beside the plain
// one. A wrapper script could not: a client starts the daemon from its own file, with no environment.
package main

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const racedSuffix = ".raced"

func init() {
	self, err := os.Executable()
	if err != nil {
		return
	}
	plain := strings.TrimSuffix(self, racedSuffix)
	if self != plain && isSandboxHelper() {
		// Tasks get the sandbox that is released. workers/sandbox tests its helper with the detector.
		panic(syscall.Exec(plain, os.Args, os.Environ()))
	}
	if !isLongLived(os.Args[1:]) || os.Getenv("GORACE") != "" {
		return // It is short, or has been moved already, or its test wants it plain.
	}
	if _, err := os.Stat(plain + racedSuffix); err != nil {
		return // A test has copied the binary, to stand for another release.
	}
	// The detector adds the process's id to this name, and makes the file only if it has a report.
	report := filepath.Join(filepath.Dir(plain), "races", url.QueryEscape(os.Getenv("RUNCLERK_HOME")))
	panic(syscall.Exec(plain+racedSuffix, os.Args, append(os.Environ(), "GORACE=atexit_sleep_ms=0 log_path="+report)))
}

func isSandboxHelper() bool { return strings.HasPrefix(os.Args[0], "runclerk-") }

func isLongLived(args []string) bool {
	if len(args) > 2 && args[0] == "-C" {
		args = args[2:]
	}
	return len(args) > 0 && slices.Contains([]string{"daemon", "serve", "worker", "mcp", "console"}, args[0])
}
