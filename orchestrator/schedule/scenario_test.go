package schedule_test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/orchestrator/schedule"
)

// TestScenarios plays the files in testdata, which specify the scheduler. A line is a comment (#), a
// step, or, if it is indented, something that must follow from the step above it. Nothing else may follow.
//
//	worker NAME [slots=N] [pool=P] [only=PROJECT]   it connects, renews its claim and answers pings
//	mute WORKER                                     it stops doing so
//	request ID [by=ACTOR] [in=PROJECT] [pool=P] [key=K] [needs=TOOL] [approval=DURATION] [local]
//	command ID [session=S] [attached] [times=N]     a shell command, with the options of request; N of them are ID1 to IDN
//	abandon ID, withdraw ID                         its caller has gone; its caller is signalled
//	finish ID STATUS [from=WORKER]                  a worker reports; by default the one that runs it
//	approve ID, reject ID, cancel ID, untrust PROJECT
//	why ID                                          asks what it waits for
//	limit N                                         on each actor's waiting executions
//	wait DURATION                                   time passes, tick by tick
//	freeze DURATION                                 time passes while the orchestrator is suspended
//	drain, restart                                  the orchestrator starts no more; its successor reads the log
//
// The projects shop and bank are trusted. A request is by alice, in shop and on a snapshot, unless it
// says otherwise. The worker named laptop is the embedded one, and an install's id is its tool.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("there are no scenarios: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			s := newScenario(t)
			for _, step := range readSteps(t, path) {
				if got := s.play(step); !slices.Equal(got, step.want) {
					t.Fatalf("%s:%d: %s\n got: %q\nwant: %q", path, step.line, strings.Join(step.words, " "), got, step.want)
				}
			}
		})
	}
}

type step struct {
	line  int
	words []string
	want  []string
}

func readSteps(t *testing.T, path string) (steps []step) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for i, line := range strings.Split(string(text), "\n") {
		switch {
		case line == "" || line[0] == '#':
		case line[0] == ' ':
			last := &steps[len(steps)-1]
			last.want = append(last.want, strings.TrimSpace(line))
		default:
			steps = append(steps, step{line: i + 1, words: strings.Fields(line)})
		}
	}
	return steps
}

// option returns the value of a word NAME=VALUE, or "".
func (s step) option(name string) string {
	for _, word := range s.words {
		if value, ok := strings.CutPrefix(word, name+"="); ok {
			return value
		}
	}
	return ""
}

// A scenario is a state with made-up workers and a made-up clock. Each decision is durable at once.
type scenario struct {
	t        *testing.T
	state    *schedule.State
	now      time.Time
	log      []events.Event
	claims   map[string]wire.Claim // of the workers that answer, by name
	trusts   map[string]uint64     // by project
	runsOn   map[string]string     // each started execution's worker
	installs map[string]string     // each install's tool, by its id
	followed []string              // from the current step
}

func newScenario(t *testing.T) *scenario {
	s := &scenario{t: t, now: epoch, claims: map[string]wire.Claim{}, trusts: map[string]uint64{}, runsOn: map[string]string{}, installs: map[string]string{}}
	s.restart()
	for i, project := range []string{"shop", "bank"} {
		s.must(s.state.Record(s.now, "admin", project, &events.Trusted{}))
		s.trusts[project] = uint64(i + 1)
	}
	return s
}

func (s *scenario) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scenario) number(text string) int {
	n, err := strconv.Atoi(text)
	s.must(err)
	return n
}

func (s *scenario) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	s.must(err)
	return d
}

func instanceOf(worker string) string {
	if worker == "laptop" {
		return wire.Instance(wire.Local, worker)
	}
	return wire.Instance(worker, worker)
}

// play takes one step, and returns all that followed from it.
func (s *scenario) play(step step) []string {
	s.followed = nil
	if err := s.take(step); err != nil {
		s.followed = append(s.followed, "refused: "+err.Error())
	}
	s.settle()
	return s.followed
}

// take returns the scheduler's refusal, if there is one.
func (s *scenario) take(step step) error {
	subject := step.words[min(1, len(step.words)-1)]
	id := s.idOf(subject)
	switch step.words[0] {
	case "worker":
		s.connect(subject, step)
	case "mute":
		delete(s.claims, subject)
	case "request":
		return s.request(id, step)
	case "command":
		return s.commands(id, step)
	case "abandon":
		s.state.Abandon(s.now, id)
	case "withdraw":
		s.state.Withdraw(s.now, "alice", id)
	case "finish":
		return s.state.Finish(s.now, instanceOf(cmp.Or(step.option("from"), s.runsOn[id])), id, &events.Finished{Status: events.Status(step.words[2])})
	case "approve":
		return s.state.Approve(s.now, "carol", id)
	case "reject":
		return s.state.Reject(s.now, "carol", id)
	case "cancel":
		s.state.Cancel(s.now, "carol", id)
	case "untrust":
		s.state.Untrust(s.now, "carol", subject)
	case "why":
		s.followed = append(s.followed, s.withTools(cmp.Or(s.state.Waiting(s.now, id), "it waits only for a slot")))
	case "limit":
		s.state.MaxWaiting = s.number(subject)
	case "wait":
		for range s.duration(subject) / schedule.TickInterval {
			s.tick(schedule.TickInterval)
			s.renewClaims()
			s.settle()
		}
	case "freeze":
		s.tick(s.duration(subject))
	case "drain":
		s.state.Pause()
	case "restart":
		s.restart()
		s.renewClaims()
	default:
		s.t.Fatalf("line %d: there is no step %q", step.line, step.words[0])
	}
	return nil
}

func (s *scenario) connect(name string, step step) {
	claim := wire.Claim{Worker: name, Instance: name, Slots: s.number(cmp.Or(step.option("slots"), "1")), Pool: step.option("pool")}
	if project := step.option("only"); project != "" {
		claim.Projects = []string{project}
	}
	s.claims[name] = claim
	s.state.Claim(s.now, instanceOf(name), claim)
}

func (s *scenario) request(id string, step step) error {
	project := cmp.Or(step.option("in"), "shop")
	req := &events.Requested{
		Kind: events.KindTask, Project: project, TrustSeq: s.trusts[project], Pool: step.option("pool"), Concurrency: strings.Fields(step.option("key")),
	}
	if !slices.Contains(step.words, "local") {
		req.Snapshot = "sent"
	}
	if step.words[0] == "command" {
		req.Kind, req.Session = events.KindExec, step.option("session")
	}
	if slices.Contains(step.words, "attached") {
		req.Attached = &events.Attached{}
	}
	if limit := step.option("approval"); limit != "" {
		req.Approval = &events.Approval{Expires: s.now.Add(s.duration(limit))}
	}
	var installs []*events.Requested
	if tool := step.option("needs"); tool != "" {
		installs = append(installs, &events.Requested{Kind: events.KindInstall, Project: project, Task: tool, Version: "1"})
	}
	return s.state.Request(s.now, cmp.Or(step.option("by"), "alice"), id, req, installs)
}

// commands asks for one shell command, or for many. Of many it says only how many have started.
func (s *scenario) commands(id string, step step) error {
	if step.option("times") == "" {
		return s.request(id, step)
	}
	before := len(s.runsOn)
	for i := range s.number(step.option("times")) {
		s.must(s.request(fmt.Sprint(id, i+1), step))
		s.settle()
	}
	s.followed = []string{fmt.Sprint(len(s.runsOn)-before, " started")}
	return nil
}

func (s *scenario) restart() {
	var err error
	s.state, _, err = newState(uint64(len(s.log)), s.log, s.now)
	s.must(err)
}

func (s *scenario) tick(gap time.Duration) {
	s.now = s.now.Add(gap)
	s.state.Tick(s.now)
	s.state.Lapse(s.now)
	s.state.Expire(s.now)
}

func (s *scenario) renewClaims() {
	for _, name := range slices.Sorted(maps.Keys(s.claims)) {
		s.state.Claim(s.now, instanceOf(name), s.claims[name])
	}
}

// settle does what the orchestrator does after each decision, until no ping is open.
func (s *scenario) settle() {
	s.state.Dispatch(s.now, 0)
	for _, e := range s.state.Take() {
		s.log = append(s.log, e)
		if e.AboutExecution() {
			s.followed = append(s.followed, s.withTools(e.Subject+" "+s.describe(e)))
		}
	}
	pings := s.state.TakePings()
	for _, instance := range pings {
		_, name, _ := strings.Cut(instance, ".")
		if _, answers := s.claims[name]; answers {
			s.state.Answered(s.now, instance)
		} else {
			s.state.Gone(instance)
			s.followed = append(s.followed, name+" does not answer a ping")
		}
	}
	if len(pings) > 0 {
		s.settle()
	}
}

// describe puts an event in words, and notes what later steps need to know of it.
func (s *scenario) describe(e events.Event) string {
	switch data := e.Data.(type) {
	case *events.Requested:
		if data.Kind == events.KindInstall {
			s.installs[e.Subject] = data.Task
		}
	case *events.Started:
		s.runsOn[e.Subject] = data.Worker
		return "started on " + data.Worker
	case *events.Finished:
		return strings.TrimSuffix(fmt.Sprintf("%s: %s", data.Status, data.Reason), ": ")
	}
	return strings.TrimPrefix(string(e.Data.Type()), "runclerk.execution.")
}

// withTools replaces the random id of each install with its tool, and idOf does the reverse.
func (s *scenario) withTools(text string) string {
	for id, tool := range s.installs {
		text = strings.ReplaceAll(text, id, tool)
	}
	return text
}

func (s *scenario) idOf(name string) string {
	for id, tool := range s.installs {
		if tool == name {
			return id
		}
	}
	return name
}
