//go:build manpages

package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

func (a *app) addManPages(root *cobra.Command) {
	root.AddCommand(&cobra.Command{
		Use:    "man-pages DIR",
		Short:  "Write a man page for each command; the release archives have them",
		Hidden: true,
		Args:   takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cmd.Root().DisableAutoGenTag = true
			return doc.GenManTree(cmd.Root(), &doc.GenManHeader{Section: "1", Source: "runclerk " + a.build.Version, Manual: "runclerk manual"}, args[0])
		},
	})
}
