package console

import (
	"fmt"
	"html"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// OpenBrowser opens a link in the user's browser. It hands the link over in a private file, since
// every user can read a command line. Where that fails, the person has the printed link.
func OpenBrowser(link string) (cleanUp func()) {
	file, err := os.CreateTemp("", "runclerk-console-*.html")
	if err != nil {
		return func() {}
	}
	fmt.Fprintf(file, `<!doctype html><meta http-equiv="refresh" content="0; url=%s">`, html.EscapeString(link))
	file.Close()
	opener := "xdg-open"
	if runtime.GOOS == "darwin" {
		opener = "open"
	}
	open := exec.Command(opener, file.Name())
	open.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Ctrl-C must not reach the browser.
	go func() { _ = open.Run() }()
	return func() { os.Remove(file.Name()) }
}
