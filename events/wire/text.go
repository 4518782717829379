package wire

import (
	"fmt"
	"time"

	"github.com/runclerk/runclerk/events"
)

// The operations on what is kept beside the log.
const (
	OpPlanErase Op[Look, ErasePlan] = "plan-erase" // changes nothing
	OpErase     Op[Look, EraseDone] = "erase"
)

// What the orchestrator asks of a worker about those.
const (
	OpFindSecrets   Op[FindSecrets, []Place] = "find-secrets"
	OpDropCheckouts Op[Source, None]         = "drop-checkouts" // those of a source's project and actor
)

// Mask stands in for a secret, in a command and in output.
const Mask = "[REDACTED]"

// FindSecrets asks where a command holds a secret that the worker has for a project.
type FindSecrets struct {
	Project string `json:"project"`
	Command []byte `json:"command"`
}

// A Place is the bytes of a text from Start up to End.
type Place struct {
	Start int `json:"start"`
	End   int `json:"end"`
}

// Kept is what the log does not hold of an execution, or why that cannot be shown.
type Kept struct {
	// Command is the text of a shell command, with known secrets masked. It is nil if there is none.
	Command []byte `json:"command"`
	// Problem says why a text that was not erased cannot be read.
	Problem string   `json:"problem,omitempty"`
	Erased  *Erasure `json:"erased,omitempty"`
}

// An Erasure says who erased an execution.
type Erasure struct {
	By string `json:"by"`
	At int64  `json:"at"` // Unix seconds
}

func (e Erasure) String() string {
	return fmt.Sprintf("erased by %s on %s", e.By, time.Unix(e.At, 0).Format("2006-01-02 15:04:05 MST"))
}

// Add puts into a record what is kept beside the log.
func (r *Record) Add(kept Kept) {
	r.Erased = kept.Erased
	if kept.Command != nil {
		r.Command = new(string(kept.Command))
	}
	if kept.Problem != "" {
		r.Notes = append(r.Notes, kept.Problem)
	}
}

// AddDetails puts into a record the details of an outcome.
func (r *Record) AddDetails(d events.Details) {
	r.Reason, r.Hosts, r.Denials = d.Reason, d.Hosts, d.Denials
	if len(d.Withheld) > 0 {
		r.Notes = append(r.Notes, "its changes to config are not brought back: "+SomeNames(d.Withheld))
	}
	if len(d.LeftOut) > 0 {
		r.Notes = append(r.Notes, "it wrote these too, but git would not add them, so they stayed behind on the worker: "+SomeNames(d.LeftOut))
	}
}

// An ErasePlan says what erasing an execution would remove.
type ErasePlan struct {
	View    View          `json:"view"`
	Removes events.Erased `json:"removes"`
	// Variables names those whose values are in its private inputs.
	Variables []string `json:"variables,omitempty"`
}

// EraseDone answers [OpErase].
type EraseDone struct {
	// Unfinished says what is still on a disk, and why. The server goes on trying.
	Unfinished string `json:"unfinished,omitempty"`
}

// EventsPerTextSubject says how texts are filed: that of the event numbered seq has the subject
// texts.N, where N is seq divided by this. It is part of the stored format.
const EventsPerTextSubject = 128
