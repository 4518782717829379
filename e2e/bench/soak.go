package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// A census is what the daemon and its sandbox helpers hold.
type census struct{ memoryMiB, goroutines, descriptors, mounts, processes int }

// soak runs mixed work for a long time, in ten rounds, and compares what is held at rest after each.
func soak(length time.Duration) func(*lab) {
	return func(l *lab) {
		metrics := freeAddress()
		l.in("data").write("config.toml", "output_budget = '256MiB'\nmetrics_listen = '"+metrics+"'\n")
		l.write("log.txt", logText(8e6))
		l.write("justfile", recipe("ok", "echo ok")+recipe("fail", "touch /etc/x")+recipe("slow", "sleep 30")+recipe("flood", "cat log.txt")+
			recipe("litter", "(setsid sleep 30 &); echo x >/tmp/x"))
		l.write("mise.toml", "[tasks.hum]\nrun = 'echo hum'\n")
		l.commit()
		l.trust()
		pid, ours := l.status().PID, l.ours()
		var rounds []census
		var jobs atomic.Int64
		for range 10 {
			end := time.Now().Add(length / 10)
			concurrently(6, 6, func() {
				for time.Now().Before(end) {
					l.mixedJob(ours, rand.New(rand.NewPCG(1, uint64(jobs.Add(1)))).IntN(100))
				}
			})
			for s := l.status(); s.Running+s.Queued > 0; s = l.status() {
				time.Sleep(100 * time.Millisecond)
			}
			rounds = append(rounds, takeCensus(pid, metrics))
		}
		if l.status().PID != pid {
			must(fmt.Errorf("the daemon %d did not last", pid))
		}
		l.cli("audit", "verify")
		note("jobs", "%d in %s, and the store verifies", jobs.Load(), length)
		flat := func(what string, slack int, of func(census) int) {
			var values []int
			for _, c := range rounds {
				values = append(values, of(c))
			}
			early := slices.Max(values[:5])
			verdict(what+", after each round", strings.Trim(fmt.Sprint(values), "[]"), "flat", slices.Max(values[5:]) <= early+early/10+slack)
		}
		flat("the daemon's memory in MiB", 8, func(c census) int { return c.memoryMiB })
		flat("its goroutines", 5, func(c census) int { return c.goroutines })
		flat("its helper processes", 1, func(c census) int { return c.processes })
		flat("their descriptors", 10, func(c census) int { return c.descriptors })
		flat("their mounts", 0, func(c census) int { return c.mounts })
	}
}

func (l *lab) mixedJob(ours *server, dice int) {
	// Most of these end as a tool error, as they should.
	try := func(tool, arguments string) { ours.exchange("tools/call", toolCall(tool, arguments)) }
	switch {
	case dice < 50:
		ours.running("ok")()
	case dice < 60:
		ours.running("litter")()
	case dice < 66:
		ours.running("hum")()
	case dice < 70:
		ours.running("flood")()
	case dice < 78:
		try("run_task", `{"task":"fail"}`)
	case dice < 82:
		try("run_task", `{"task":"nothing"}`)
	case dice < 87:
		try("run", `{"task_name":"slow","timeout_secs":0.05}`)
	case dice < 92:
		l.cli("cancel", strings.TrimSpace(l.cli("run", "--detach", "slow")))
	case dice < 96:
		client := l.command(binary(), "run", "--timeout", "200ms", "slow")
		must(client.Start())
		time.Sleep(50 * time.Millisecond)
		must(client.Process.Kill())
		_ = client.Wait() // It was just killed.
	default:
		try("logs", `{"task_id":"last","grep":"warning"}`)
	}
}

func takeCensus(pid int, metrics string) (c census) {
	served := scrape(metrics)
	value := func(name string) (v float64) {
		_, rest, _ := strings.Cut(served, "\n"+name+" ")
		got(fmt.Sscan(rest, &v))
		return v
	}
	c.memoryMiB, c.goroutines = int(value("process_resident_memory_bytes"))>>20, int(value("go_goroutines"))
	pids := []string{fmt.Sprint(pid)}
	for _, list := range got(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))) {
		children, _ := os.ReadFile(list) // A thread may have ended.
		pids = append(pids, strings.Fields(string(children))...)
	}
	c.processes = len(pids) - 1
	for _, p := range pids {
		c.descriptors += len(got(filepath.Glob("/proc/" + p + "/fd/*")))
		most := 0
		for _, table := range got(filepath.Glob("/proc/" + p + "/task/*/mountinfo")) {
			mounts, _ := os.ReadFile(table)
			most = max(most, strings.Count(string(mounts), "\n"))
		}
		c.mounts += most
	}
	return c
}
