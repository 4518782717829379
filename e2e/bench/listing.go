package main

import (
	"fmt"
	"strings"
	"time"
)

func listing(l *lab) {
	for _, n := range []int{5, 2000} {
		var justfile, config strings.Builder
		for i := range n {
			fmt.Fprintf(&justfile, "# Build part %d\n%s", i, recipe(fmt.Sprintf("part-%d target='all'", i), "echo {{target}}"))
			fmt.Fprintf(&config, "[tasks.part-%d]\ndescription = 'Build part %[1]d'\nrun = 'echo %[1]d'\n", i)
		}
		j := l.in(fmt.Sprint("just", n))
		j.write("justfile", justfile.String())
		j.trust()
		t := medians(40, j.ours().calling("list", "{}"), j.running(tool("just"), "--dump", "--dump-format", "json"))
		atMost(fmt.Sprintf("list, %d recipes", n), t[0], 0.5, "just --dump", t[1])

		m := l.in(fmt.Sprint("mise", n))
		m.write("mise.toml", config.String())
		m.trust()
		ours := m.ours()
		t = medians(15, ours.calling("list", "{}"), ours.reading("mise://tasks"), m.running(tool("mise"), "tasks", "ls", "--json"))
		atMost(fmt.Sprintf("list, %d mise tasks", n), t[0], 0.5, "mise tasks ls", t[2])
		atMost(fmt.Sprintf("mise://tasks, %d tasks", n), t[1], 0.5, "mise tasks ls", t[2])
		if n == 5 {
			peer := m.miseMCP()
			for _, uri := range []string{"mise://tools", "mise://env", "mise://config"} {
				t = medians(15, ours.reading(uri), peer.reading(uri))
				note(uri, "%s; mise mcp, which does not read the files again, %s", ms(t[0]), ms(t[1]))
			}
			t = medians(15, ours.calling("list_commands", "{}"), peer.calling("list_commands", "{}"))
			note("list_commands", "%s; mise mcp %s", ms(t[0]), ms(t[1]))
		}
	}
	// A whole session_start call holds the trust check, so it bounds that from above.
	for _, others := range []int{0, 20_000} {
		c := l.in(fmt.Sprint("config", others))
		var justfile strings.Builder
		for i := range 49 {
			fmt.Fprintf(&justfile, "import 'just/part%d.just'\n", i)
			c.write(fmt.Sprintf("just/part%d.just", i), recipe(fmt.Sprint("part", i), "echo ok"))
		}
		c.write("justfile", justfile.String())
		c.populate(others)
		c.trust()
		took := medians(300, c.ours().calling("session_start", "{}"))[0]
		under(fmt.Sprintf("a whole call that checks trust in 50 config files, among %d others", others), took, time.Millisecond)
	}
}
