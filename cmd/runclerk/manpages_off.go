//go:build !manpages

package main

import "github.com/spf13/cobra"

// addManPages adds a command only to the build that writes a release's man pages. Its Markdown
// library would add half a millisecond to every start.
func (*app) addManPages(*cobra.Command) {}
