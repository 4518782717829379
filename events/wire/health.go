package wire

import "slices"

// Health lists what is wrong with runclerk now. It is the one source for the commands status and doctor, /readyz, the
// metrics and the console.
type Health struct {
	// Problems is empty when all is well. A problem leaves the list when it is over.
	Problems []Problem `json:"problems"`
}

// A Part is where a problem lies. It labels a metric, so there are few.
type Part string

// The parts.
const (
	PartDisk      Part = "disk"    // the data directory's disk is full, or takes no writes
	PartStore     Part = "store"   // what is stored is damaged, or cannot be read
	PartReadModel Part = "history" // the read model
	PartDuty      Part = "duty"    // a background duty
	PartCluster   Part = "cluster" // another node
	PartWorkers   Part = "workers"
)

// Parts returns them all.
func Parts() []Part {
	return []Part{PartDisk, PartStore, PartReadModel, PartDuty, PartCluster, PartWorkers}
}

// A Problem is one thing that is wrong.
type Problem struct {
	Part Part `json:"part"`
	Code Code `json:"code"`
	// Message names the cause and the next step.
	Message string `json:"message"`
	// Blocking is set if everybody's commands or queries fail meanwhile. Otherwise work goes on.
	Blocking bool `json:"blocking"`
}

// Warning returns a problem that lets work go on.
func Warning(part Part, err error) Problem {
	coded := AsError(err)
	return Problem{Part: part, Code: coded.Code, Message: coded.Message}
}

// Outage returns a blocking problem.
func Outage(part Part, err error) Problem {
	problem := Warning(part, err)
	problem.Blocking = true
	return problem
}

// Outage returns the first blocking problem, or nil if there is none.
func (h Health) Outage() *Error {
	at := slices.IndexFunc(h.Problems, func(p Problem) bool { return p.Blocking })
	if at < 0 {
		return nil
	}
	return &Error{Code: h.Problems[at].Code, Message: h.Problems[at].Message}
}
