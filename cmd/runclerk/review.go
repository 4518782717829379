package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
)

// reviewFlags ask for the files that a review leaves out.
type reviewFlags struct {
	all  bool
	file string
}

func (f *reviewFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.all, "all", false, "also show the files that are too large or not text")
	cmd.Flags().StringVar(&f.file, "file", "", "only show the change to the file at this `PATH`, however large, and decide nothing")
	cmd.MarkFlagsMutuallyExclusive("all", "file")
	cmd.MarkFlagsMutuallyExclusive("yes", "file")
}

// A pageReader fetches a page of what one review leaves out.
type pageReader func(wire.Reading) (wire.Page, error)

// printReview lays a review out for a terminal, where a person sees the end. So the diffs come first,
// and cannot push the request off the screen. The warnings come last, where the question will be.
func printReview(r narrate.Review, all bool, read pageReader) error {
	printf("%s\n", r.Title)
	printSection(r.Files)
	if r.Omitted != "" && all {
		fmt.Println("\nThe files that are not shown above:")
		if err := printPages(read, ""); err != nil {
			return err
		}
	}
	for _, s := range r.Sections {
		printSection(s)
	}
	if r.Omitted != "" && !all {
		printf("\nWARNING: %s\nTo read them, run this again with --all, or with --file PATH for one.\n", r.Omitted)
	}
	for _, warning := range r.Warnings {
		fmt.Printf("\nWARNING: %s\n", terminal.Text(warning))
	}
	fmt.Println()
	return nil
}

func printSection(s narrate.Section) {
	if !s.Empty() {
		printf("\n%s:\n", s.Title)
		printStatements("", s.Lines)
		printFacts(s.Facts)
		printItems(s.Items)
	}
}

// printPages prints the change to one file, or with no path, all that a review leaves out.
func printPages(read pageReader, path string) error {
	for next := new(wire.Position); next != nil; {
		page, err := read(wire.Reading{Path: path, From: *next})
		if err != nil {
			return err
		}
		printItems(narrate.Files(page.Files))
		next = page.Next
	}
	return nil
}

func printStatements(indent string, lines []narrate.Line) {
	for _, line := range lines {
		if line.Warning {
			printf("%sWARNING: %s\n", indent, line.Text)
		} else {
			printf("%s%s\n", indent, line.Text)
		}
	}
}

func printItems(items []narrate.Item) {
	width := terminal.Width(os.Stdout)
	for _, item := range items {
		printf("  %s", item.Name)
		if len(item.Notes) > 0 {
			printf(" (%s)", strings.Join(item.Notes, "; "))
		}
		if item.Description != "" {
			printf("  # %s", item.Description)
		}
		fmt.Println()
		printStatements("      ", item.Lines)
		fmt.Print(terminal.Quote(item.Text, width), terminal.Quote(item.Diff, width))
	}
}
