// Package lazy puts off work that a package would otherwise do at every start. An agent's shell
// starts runclerk once for each command, and that process needs none of it.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp returns a function that compiles a pattern when it is first called.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
