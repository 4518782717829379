package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"slices"
	"strings"
	"time"
)

// A tab is a browser's way into `runclerk console`.
type tab struct {
	client *http.Client
	url    string
}

func (l *lab) console() tab {
	cmd := l.command(binary(), "console")
	stdout := got(cmd.StdoutPipe())
	must(cmd.Start())
	l.later(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	link := strings.TrimSpace(got(bufio.NewReader(stdout).ReadString('\n')))
	t := tab{client: &http.Client{Jar: got(cookiejar.New(nil))}, url: link}
	resp := t.open("")
	defer resp.Body.Close()
	origin, _, _ := strings.Cut(link, "/?")
	t.url = origin + strings.TrimSuffix(resp.Cookies()[0].Path, "/")
	return t
}

func (t tab) open(path string) *http.Response {
	resp, err := t.client.Get(t.url + path)
	must(err)
	if resp.StatusCode != http.StatusOK {
		must(fmt.Errorf("the console answers %s to %s", resp.Status, path))
	}
	return resp
}

func (t tab) load(path string) (page string, took time.Duration) {
	began := time.Now()
	resp := t.open(path)
	defer resp.Body.Close()
	return string(got(io.ReadAll(resp.Body))), time.Since(began)
}

// consolePages asks about another day in each round, so that no cache has the answer.
func consolePages(l *lab, n int) {
	t := l.console()
	for _, path := range []string{
		"/", "/?status=failed", "/?status=lost", "/?status=succeeded&until=DAY", "/?task=test&since=DAY", "/?actor=admin", "/?project=/src/search",
		"/?status=lost&task=deploy&actor=admin&project=/src/search", "/?before=SEQ", "/executions/ID", "/review", "/workers",
		"/audit", "/audit?show=refusals", "/audit?show=trust&before=SEQ",
	} {
		times := make([]time.Duration, 9)
		for round := range times {
			day := fmt.Sprintf("%dd", 170-20*round)
			_, id, _ := strings.Cut(l.cli("history", "--json", "--limit", "1", "--until", day), `"id":"`)
			_, times[round] = t.load(strings.NewReplacer("DAY", day, "SEQ", fmt.Sprint(n*(round+1)/3), "ID", id[:26]).Replace(path))
		}
		slices.Sort(times)
		under(fmt.Sprintf("the console's `%s`, at %d", path, n), times[len(times)/2], 50*time.Millisecond)
	}
}

func consoleOutput(l *lab) {
	l.write("log.txt", logText(100e6))
	l.write("justfile", recipe("deluge", "for i in 0 1 2 3 4 5 6 7 8 9; do cat log.txt; done; echo; echo the $((1+1))nd last line")+
		recipe("flood", "sleep 0.2; cat log.txt"))
	l.trust()
	ours, t := l.ours(), l.console()
	ours.running("deluge")()
	l.cli("stop") // Nothing of it is then in memory.
	l.status()
	page, took := t.load("/executions/last")
	if !strings.Contains(page, "the 2nd last line") {
		must(errors.New("the page of a long log lacks its last line"))
	}
	under("a 1 GB log opens at its tail", took, time.Second)
	note("the size of that page", "%d KiB", len(page)>>10)
	_, halfway := t.load("/executions/last/output?before=500000000")
	note("a screen from its middle", "%s", ms(halfway))

	flood := func(stalled int) func() {
		return func() {
			id := strings.TrimSpace(l.cli("run", "--detach", "flood"))
			for range stalled {
				defer t.open("/executions/" + id + "/live").Body.Close()
			}
			ours.calling("wait", `{"task_id":"`+id+`"}`)()
		}
	}
	times := medians(5, flood(3), flood(0))
	atMost("100 MB of output, with three browsers that read nothing", times[0], 1.1, "with none", times[1])
}
