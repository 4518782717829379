package sandbox

import (
	"os"
	"strconv"

	"github.com/prometheus/procfs"
)

// A process is one of a command's, with its state when it was listed.
type process struct {
	procfs.Proc
	stat procfs.ProcStat
}

// descendants lists the processes below this one.
func descendants() []process {
	all, _ := procfs.AllProcs() // With no /proc, nothing can be measured.
	children := map[int][]process{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], process{p, stat})
		}
	}
	found := children[os.Getpid()]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
		delete(children, found[i].PID) // A reused pid could make a cycle.
	}
	return found
}

// proportionalMemory returns the process's memory, with each shared page split among its users.
func (p process) proportionalMemory() int64 {
	if maps, err := p.ProcSMapsRollup(); err == nil && maps.Pss > 0 {
		return int64(maps.Pss)
	}
	// It has exited, or we may not read its maps.
	if now, err := p.Stat(); err == nil {
		return int64(now.ResidentMemory())
	}
	return 0
}

func namesIn(folder string) ([]string, error) {
	file, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Readdirnames(-1)
}

// numbersIn returns the process ids or descriptors that a folder of /proc lists.
func numbersIn(folder string) ([]int, error) {
	names, err := namesIn(folder)
	var numbers []int
	for _, name := range names {
		if name[0] <= '9' {
			number, _ := strconv.Atoi(name) // No other name there starts with a digit.
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}
