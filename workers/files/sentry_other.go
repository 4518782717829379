//go:build !linux

package files

// Sentries shares out the kernel's watches. Only Linux has them, so here an [Inventory] looks at each file.
type Sentries struct{}

type sentry struct{}

func (*Sentries) watch(string, []string) *sentry { return nil }

func (*sentry) touched() ([]string, bool) { return nil, false }

func (*sentry) close() {}
