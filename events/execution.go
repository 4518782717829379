package events

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A Status is where an execution stands.
type Status string

// The statuses, in the order in which an execution can pass through them.
const (
	AwaitingApproval Status = "awaiting_approval"
	Queued           Status = "queued"
	Running          Status = "running"

	Succeeded Status = "succeeded"
	Failed    Status = "failed"
	TimedOut  Status = "timed_out"
	Cancelled Status = "cancelled"
	Rejected  Status = "rejected" // a person said no, or the approval or trust lapsed
	Lost      Status = "lost"     // its worker vanished, so the outcome is unknown
	Errored   Status = "errored"  // runclerk could not run it
)

// Statuses returns every status.
func Statuses() []Status {
	return []Status{AwaitingApproval, Queued, Running, Succeeded, Failed, TimedOut, Cancelled, Rejected, Lost, Errored}
}

// Final reports whether nothing can follow the status.
func (s Status) Final() bool {
	return s != "" && s != AwaitingApproval && s != Queued && s != Running
}

// An Execution is the fold of one id's events. The payloads it points to are never modified, so a
// copy of the struct is a snapshot.
type Execution struct {
	ID     string `json:"id"`
	Seq    uint64 `json:"seq"` // of its requested event
	Actor  string `json:"actor"`
	Status Status `json:"status"`

	Requested   *Requested `json:"requested"`
	RequestedAt time.Time  `json:"requested_at"`
	ApprovedBy  string     `json:"approved_by,omitempty"`
	ApprovedAt  time.Time  `json:"approved_at,omitzero"`
	Started     *Started   `json:"started,omitempty"`
	StartedAt   time.Time  `json:"started_at,omitzero"`
	CancelledBy string     `json:"cancelled_by,omitempty"`
	Finished    *Finished  `json:"finished,omitempty"`
	FinishedAt  time.Time  `json:"finished_at,omitzero"`
	FinishedSeq uint64     `json:"finished_seq,omitempty"`
}

// AboutExecution reports whether the event's subject is an execution that it changes.
func (e Event) AboutExecution() bool {
	switch e.Data.(type) {
	case *Requested, *Approved, *Started, *Cancelling, *Finished:
		return true
	}
	return false
}

// Apply folds one event into x. An event that cannot follow x's status is an error and changes
// nothing: that is what keeps an execution from starting or finishing twice.
func (x *Execution) Apply(e Event) error {
	next := *x
	var from []Status
	switch data := e.Data.(type) {
	case *Requested:
		from = []Status{""}
		next = Execution{ID: e.Subject, Seq: e.Seq, Actor: e.Actor, Status: Queued, Requested: data, RequestedAt: e.Time}
		if data.Approval != nil {
			next.Status = AwaitingApproval
		}
	case *Approved:
		from = []Status{AwaitingApproval}
		next.Status, next.ApprovedBy, next.ApprovedAt = Queued, e.Actor, e.Time
	case *Started:
		from = []Status{Queued}
		next.Status, next.Started, next.StartedAt = Running, data, e.Time
	case *Cancelling:
		from = []Status{Running}
		next.CancelledBy = e.Actor
	case *Finished:
		if data.Status.Final() {
			from = []Status{AwaitingApproval, Queued, Running}
		}
		next.Status, next.Finished, next.FinishedAt, next.FinishedSeq = data.Status, data, e.Time, e.Seq
	default:
		return nil
	}
	if !slices.Contains(from, x.Status) {
		return fmt.Errorf("event %d (%s) cannot follow status %q of execution %s", e.Seq, e.Data.Type(), x.Status, e.Subject)
	}
	*x = next
	return nil
}

// Fold returns the execution that its events describe.
func Fold(timeline []Event) (Execution, error) {
	var x Execution
	for _, e := range timeline {
		if err := x.Apply(e); err != nil {
			return x, err
		}
	}
	return x, nil
}

// Session returns the id of the execution's session. One that named none is a session of its own, with its own id.
func (x Execution) Session() string { return cmp.Or(x.Requested.Session, x.ID) }

// QueuedAt returns when the execution joined the queue: once it was approved, if it had to be.
func (x Execution) QueuedAt() time.Time {
	if x.ApprovedAt.IsZero() {
		return x.RequestedAt
	}
	return x.ApprovedAt
}
