//go:build !linux

package tree

// A Sentry tells that none of many files was touched. Only Linux has one.
type Sentry struct{}

// NewSentry returns nil, so that its user looks at each file.
func NewSentry(string, []string) *Sentry { return nil }

// Quiet reports false.
func (*Sentry) Quiet() bool { return false }

// Close does nothing.
func (*Sentry) Close() {}
