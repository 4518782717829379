package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"time"
)

func (l *lab) running(program string, args ...string) func() {
	return func() { l.exec(program, args...) }
}

func tasks(l *lab) {
	l.write("justfile", recipe("ok", "echo ok"))
	l.commit()
	l.trust()
	ours, bare := l.ours().running("ok"), l.running(tool("just"), "ok")
	t := medians(500, ours, bare)
	atMost("a one-line just recipe", t[0], 2, "bare just", t[1])
	r := rates(600, ours, bare)
	atLeast("the same, with 8 callers", r[0], 0.5, "bare just", r[1])
	note("the same, as a whole `runclerk run` command", "%s", ms(medians(100, l.running(binary(), "run", "ok"))[0]))

	m := l.in("mise")
	m.write("mise.toml", "[tasks.ok]\nrun = 'echo ok'\n")
	m.commit()
	m.trust()
	t = medians(150, m.ours().running("ok"), m.miseMCP().running("ok"), m.running(tool("mise"), "run", "ok"))
	atMost("a one-line mise task", t[0], 1.25, "mise mcp", t[1])
	note("bare mise run", "%s", ms(t[2]))
}

func launch(l *lab) {
	l.write("mise.toml", "[tasks.ok]\nrun = 'echo ok'\n")
	l.write("justfile", recipe("hello", "echo ok"))
	l.trust()
	var servers []*server
	listTools := func(start func() *server) func() {
		return func() {
			s := start()
			s.request("tools/list", "{}")
			servers = append(servers, s)
		}
	}
	settle := func() {
		for _, s := range servers {
			s.close()
		}
		servers = nil
	}
	t := medians(30, listTools(l.ours), settle, listTools(l.miseMCP), settle)
	atMost("launch to tool list", t[0], 0.5, "mise mcp", t[2])
	t = medians(10, l.running(binary(), "stop"), l.running(binary(), "status"), l.running(binary(), "run", "hello"))
	note("starting the daemon", "%s", ms(t[1]))
	note("the first task after that, in a project with both runners", "%s", ms(t[2]))
}

// logText returns lines such as a build prints.
func logText(size int) string {
	random := rand.New(rand.NewPCG(1, 2))
	words := strings.Fields("compiling linking testing passed warning unused variable module package cache hit miss object src/main lib/core ok")
	var b strings.Builder
	for b.Len() < size {
		fmt.Fprintf(&b, "%02d:%02d:%02d.%03d [%08x]", random.IntN(24), random.IntN(60), random.IntN(60), random.IntN(1000), random.Uint32())
		for range 3 + random.IntN(9) {
			b.WriteString(" " + words[random.IntN(len(words))])
		}
		b.WriteByte('\n')
	}
	return b.String()[:size]
}

func largeOutput(l *lab) {
	l.write("log.txt", logText(100e6))
	l.write("mise.toml", "[tasks.flood]\nrun = 'cat log.txt'\n[tasks.deluge]\nrun = 'for i in 0 1 2 3 4 5 6 7 8 9; do cat log.txt; done; echo; echo FATAL: the one error'\n")
	l.trust()
	ours := l.ours()
	copies := 0
	t := medians(5, ours.running("flood"), l.miseMCP().running("flood"), func() {
		copies++
		l.exec("dd", "if=log.txt", fmt.Sprint("of=../copy", copies), "bs=1M", "oflag=dsync", "status=none")
	})
	atMost("100 MB of output", t[0], 0.5, "mise mcp", t[1])
	note("its floor: dd writes the same with a sync each MiB", "%s", ms(t[2]))
	began := time.Now()
	ours.running("deluge")()
	note("1 GB of output", "%s", ms(time.Since(began)))
	t = medians(1, ours.calling("logs", `{"task_id":"last","grep":"(?i)fatal|panic"}`), ours.calling("logs", `{"task_id":"last","tail":20}`), func() {
		logs := l.command(binary(), "logs", "last")
		logs.Stdout = io.Discard
		must(logs.Run())
	})
	note("finding one line in it with grep", "%s", ms(t[0]))
	note("its tail", "%s", ms(t[1]))
	note("all of it, through `runclerk logs`", "%s", ms(t[2]))
	peak := peakMiB(l.status().PID)
	verdict("the daemon's peak memory over all that", fmt.Sprintf("%d MiB", peak), "under 128 MiB", peak < 128)
}

// populate writes source-like files of about 2 KB, a hundred to a folder.
func (l *lab) populate(files int) {
	text := logText(1 << 20)
	for i := range files {
		at := i * 7919 % (len(text) - 4000)
		l.write(fmt.Sprintf("src/pkg%d/file%d.txt", i/100, i), fmt.Sprint(i, text[at:at+500+i%3000]))
	}
}

func largeRepository(l *lab) {
	l.write("justfile", recipe("ok", "echo ok"))
	l.populate(20_000)
	l.commit()
	l.trust()
	ours, bare := l.ours().running("ok"), l.running(tool("just"), "ok")
	t := medians(200, ours, bare)
	atMost("a one-line recipe in a clean tree of 20,000 files", t[0], 2, "bare just", t[1])
	edits := 0
	t = medians(30, func() {
		edits++
		l.write("src/pkg0/file0.txt", fmt.Sprint(edits))
	}, ours)
	note("the same, just after each edit of a file", "%s", ms(t[1]))
}
