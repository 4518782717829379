package policy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// The test judges grants by what they let a process touch in this small world, and not with package reach.
// A host is private if its address is. A symlink at /a/link, which a command may have planted, leads to /secret.
var (
	publicHosts  = []string{"a.x.com:443", "a.x.com:80", "b.x.com:443", "x.com:443", "a.x.com:22"}
	privateHosts = []string{"db.x.com:443", "127.0.0.1:80"}
	worldPaths   = []string{"/a", "/a/b", "/a/b/c", "/ab", "/secret"}
)

func touches(g events.Grants) map[string]bool {
	can := map[string]bool{"git": g.GitWrite || g.Unconfined, "all": g.Unconfined}
	for _, name := range slices.Concat(g.Env, g.Secrets) {
		can["variable "+name] = true
	}
	can["listen"], can["socket"] = len(g.Listen) > 0 || g.Unconfined, len(g.Sockets) > 0 || g.Unconfined
	can["registries"] = slices.Contains(g.Network, wire.Registries) || g.Unconfined
	for _, host := range slices.Concat(publicHosts, privateHosts) {
		target, _ := wire.ParseDestination(host)
		can[host] = g.Unconfined || slices.ContainsFunc(g.Network, func(entry string) bool {
			d, _ := wire.ParseDestination(entry)
			return d.Covers(target) && (slices.Contains(publicHosts, host) || !d.Wildcard() && !slices.Contains(g.PublicOnly, entry))
		})
	}
	for _, path := range worldPaths {
		read, write := mounted(g, g.Read, path), mounted(g, g.Write, path)
		can["read "+path], can["write "+path] = g.Unconfined || read+write > 0, g.Unconfined || write > 0 && write >= read
	}
	return can
}

// mounted returns the length of the longest entry that shows a path, or zero.
func mounted(g events.Grants, entries []string, path string) (longest int) {
	for _, entry := range entries {
		if entry == "/a/link" && g.Beneath[entry] == "" && !slices.Contains(g.Write, "/a") {
			entry = "/secret"
		}
		if strings.HasPrefix(path+"/", entry+"/") {
			longest = max(longest, len(entry))
		}
	}
	return longest
}

// exceeds names something that a run on these terms has, and one on the trusted terms has not.
func exceeds(got, trusted Terms) string {
	allowed := touches(trusted.Grants)
	for what, can := range touches(got.Grants) {
		if can && !allowed[what] {
			return what
		}
	}
	has, may := got.Grants.Limits, trusted.Grants.Limits
	switch {
	case has.MemoryBytes > may.MemoryBytes, may.TimeoutMS > 0 && (has.TimeoutMS == 0 || has.TimeoutMS > may.TimeoutMS):
		return "a limit"
	case got.Approval == "" && trusted.Approval != "":
		return "no approval"
	case got.Pool != trusted.Pool:
		return "a pool"
	case len(trusted.Concurrency) > 0 && !slices.Contains(got.Concurrency, trusted.Concurrency[0]):
		return "no concurrency key"
	}
	return ""
}

// A draft is a config that is being edited: the values of runclerk.toml by table and key, and a justfile.
type draft struct {
	random   *rand.Rand
	tables   map[string]map[string]string
	justfile int
}

var draftTables = []string{"", "defaults", "exec", "tasks.test", "tasks.build", `tasks."just:test"`, "tasks.pack"}

var draftKeys = [][]string{
	{"network", "'*'", "'*.x.com'", "'a.x.com'", "'a.x.com:443'", "'a.x.com:22'", "'db.x.com'", "'127.0.0.1'", "'registries'"},
	{"read", "'/a'", "'/a/b'", "'/a/link'", "'/ab'"}, {"write", "'/a'", "'/a/b'", "'/a/b/c'", "'/a/link'"},
	{"env", "'A'", "'B'"}, {"secrets", "'S'"}, {"listen", "80"}, {"sockets", "'/s'"}, {"allow", "'build'", "'pack'"}, {"deny", "'build'", "'test'"},
	{"git=", "'write'"}, {"sandbox=", "'off'", "'on'"}, {"timeout=", "'1s'", "'2h'"}, {"memory=", "'1GiB'", "'16GiB'"},
	{"approval=", "true", "false"}, {"pool=", "'prod'"}, {"concurrency=", "'one'"}, {"run=", "['a']", "['b']"},
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func (d *draft) edit() {
	table, choice := pick(d.random, draftTables[1:]), pick(d.random, draftKeys)
	if d.random.IntN(2) == 0 {
		choice = pick(d.random, draftKeys[:3]) // Hosts and paths have the most ways to go wrong.
	}
	key, single := strings.CutSuffix(choice[0], "=")
	value := pick(d.random, choice[1:])
	if !single {
		value = "[" + strings.Join([]string{value, pick(d.random, choice[1:])}[:d.random.IntN(3)], ", ") + "]"
	}
	switch key {
	case "allow", "deny":
		table = ""
	case "run":
		table = pick(d.random, []string{"tasks.test", "tasks.pack"})
	}
	switch n := d.random.IntN(20); {
	case n < 2:
		d.justfile++
	case n < 3:
		delete(d.tables, table)
	case n < 6:
		delete(d.tables[table], key)
	case d.tables[table] == nil:
		d.tables[table] = map[string]string{key: value}
	default:
		d.tables[table][key] = value
	}
}

func (d *draft) version() version {
	var text strings.Builder
	for _, table := range draftTables {
		if d.tables[table] != nil && table != "" {
			fmt.Fprintf(&text, "[%s]\n", table)
		}
		for _, choice := range draftKeys {
			if key := strings.TrimSuffix(choice[0], "="); d.tables[table][key] != "" {
				fmt.Fprintf(&text, "%s = %s\n", key, d.tables[table][key])
			}
		}
	}
	return version{text.String(), fmt.Sprint(d.justfile)}
}

func TestNoSequenceOfEditsGivesMoreThanATrustedVersion(t *testing.T) {
	judged := map[string]int{}
	for seed := range uint64(80) {
		d := draft{random: rand.New(rand.NewPCG(seed, 0)), tables: map[string]map[string]string{"exec": {}}}
		var trusted []version
		for range 60 {
			d.edit()
			today := d.version()
			switch n := d.random.IntN(30); {
			case n < 3:
				trusted = append(trusted, today)
				continue
			case n < 4:
				today.policy += "[half"
			}
			p, index := inForce(today, trusted...)
			if p == nil {
				continue
			}
			if fault := judge(p, today, trusted[index], judged); fault != "" {
				t.Fatalf("seed %d: %s\n--- trusted\n%s--- today\n%s", seed, fault, trusted[index].policy, today.policy)
			}
		}
	}
	if judged["command"] < 500 || judged["edited"] < 500 || judged["unedited"] < 500 {
		t.Errorf("too few runs were allowed for the test to mean much: %v", judged)
	}
}

// judge compares all that p lets run with what the trusted version did, and counts the runs by their sort.
func judge(p *Policy, today, trusted version, judged map[string]int) (fault string) {
	was := New(testCatalog(), trusted.file(), AgentOnly)
	exec, _ := was.ExecTerms()
	if terms, open := p.ExecTerms(); open {
		judged["command"]++
		if more := exceeds(terms, exec); more != "" {
			return "a command gets " + more
		}
	}
	for _, task := range p.Open {
		terms, limit := p.Terms(task), exec
		before, err := was.Find(FullName(task))
		same := err == nil && slices.Equal(before.Argv, task.Argv) && (task.Runner == wire.CommandRunner || today.justfile == trusted.justfile)
		switch {
		case terms.NeedsReview != "" && same, terms.NeedsReview == "" && terms.Unreviewed == same:
			return fmt.Sprintf("%s has %+v", FullName(task), terms)
		case terms.NeedsReview != "":
			continue
		case same:
			limit = was.Terms(before)
			judged["unedited"]++
		default:
			judged["edited"]++
		}
		if more := exceeds(terms, limit); more != "" {
			return FullName(task) + " gets " + more
		}
	}
	return ""
}
