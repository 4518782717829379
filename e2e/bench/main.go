// Command bench times the built runclerk beside its floors and its peers, with fsync and the
// sandbox on. Absolute times drift, so each target is a ratio between things timed in turn, in one run.
//
//	go run ./e2e/bench [--only REGEXP] [--executions N,N] [--slow-fsync 2ms] [--soak 10m]
package main

import (
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"time"

	flag "github.com/spf13/pflag"

	"github.com/runclerk/runclerk/workers/sandbox"
)

type section struct {
	name string
	run  func(*lab)
}

var executions = flag.IntSlice("executions", []int{100_000, 1_000_000}, "the lengths of history to measure at")

func main() {
	sandbox.Main()
	log.SetFlags(0)
	only := flag.String("only", "", "run only the sections that match this `REGEXP`")
	soakTime := flag.Duration("soak", 0, "run nothing but mixed work for this long, and see that the daemon stays flat")
	slowFsync := flag.Duration("slow-fsync", 0, "add this much to every fsync")
	flag.Parse()
	if *slowFsync > 0 {
		fmt.Printf("Every fsync takes %s more.\n", *slowFsync)
		if err := withSlowFsync(*slowFsync, append(os.Args[1:], "--slow-fsync=0")); err != nil {
			log.Fatal(err)
		}
		return
	}
	wanted, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s/%s, %d cores, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), time.Now().Format(time.DateOnly))
	failed := false
	sections := []section{
		{"tasks", tasks}, {"exec", shellCommands}, {"launch", launch}, {"output", largeOutput}, {"repository", largeRepository},
		{"listing", listing}, {"sandbox", sandboxCost}, {"masking", masking}, {"cluster", cluster},
		{"team-http", teamHTTP}, {"team-10k", teamTree(10_000)}, {"team-100k", teamTree(100_000)}, {"team-crowd", teamCrowd},
		{"temporal", temporal}, {"scale", longHistory},
		{"console-output", consoleOutput},
	}
	if *soakTime > 0 {
		sections = []section{{"soak", soak(*soakTime)}}
	}
	for _, s := range sections {
		if wanted.MatchString(s.name) {
			fmt.Printf("\n## %s\n\n| What | Measured | Target | Met |\n|---|---|---|---|\n", s.name)
			if err := inLab(s.run); err != nil {
				log.Printf("%s: %v", s.name, err)
				failed = true
			}
		}
	}
	if failed {
		os.Exit(1)
	}
}

// note prints a figure that has no target.
func note(what, format string, args ...any) {
	fmt.Printf("| %s | %s | | |\n", what, fmt.Sprintf(format, args...))
}

func verdict(what, measured, target string, met bool) {
	fmt.Printf("| %s | %s | %s | %s |\n", what, measured, target, map[bool]string{true: "yes", false: "NO"}[met])
}

// atMost prints a time as a multiple of another's.
func atMost(what string, ours time.Duration, limit float64, peer string, theirs time.Duration) {
	ratio := float64(ours) / float64(theirs)
	verdict(what, fmt.Sprintf("%s, %.2f× %s (%s)", ms(ours), ratio, peer, ms(theirs)), fmt.Sprintf("at most %g×", limit), ratio <= limit)
}

// atLeast prints a rate as a multiple of another's.
func atLeast(what string, ours, limit float64, peer string, theirs float64) {
	verdict(what, fmt.Sprintf("%.0f a second, %.2f× %s (%.0f)", ours, ours/theirs, peer, theirs), fmt.Sprintf("at least %.2g×", limit), ours/theirs >= limit)
}

// under prints a time against a fixed limit.
func under(what string, took, limit time.Duration) {
	verdict(what, ms(took), "under "+limit.String(), took < limit)
}

func ms(d time.Duration) string {
	if d > 100*time.Millisecond {
		return fmt.Sprintf("%.0f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.3g ms", d.Seconds()*1000)
}
