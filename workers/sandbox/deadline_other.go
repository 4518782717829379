//go:build !linux

package sandbox

import "time"

// A Deadline does nothing where there is no helper process to keep it.
type Deadline struct{}

// NewDeadline returns a deadline.
func NewDeadline() (*Deadline, error) { return new(Deadline), nil }

// Set does nothing.
func (*Deadline) Set(time.Duration) error { return nil }
