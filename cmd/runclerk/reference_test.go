package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/cli.md")

const (
	cliPage   = "../../docs/cli.md"
	generated = "<!-- The rest is generated: go test ./cmd/runclerk -run CLIReference -update -->\n"
)

func TestCLIReferenceMatchesTheCommands(t *testing.T) {
	page, err := os.ReadFile(cliPage)
	if err != nil {
		t.Fatal(err)
	}
	written, _, _ := strings.Cut(string(page), generated)
	var want strings.Builder
	want.WriteString(written + generated)
	cobra.EnableCommandSorting = false
	root := newApp().root()
	for _, group := range root.Groups() {
		fmt.Fprintf(&want, "\n## %s\n", group.ID)
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID {
				describeCommand(&want, cmd)
			}
		}
	}
	if *update {
		if err := os.WriteFile(cliPage, []byte(want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := udiff.Unified("docs/cli.md", "the commands", string(page), want.String()); diff != "" {
		t.Errorf("the page has drifted, so run this test with -update:\n%s", diff)
	}
}

func describeCommand(page *strings.Builder, cmd *cobra.Command) {
	onlyHoldsOthers := cmd.HasSubCommands() && cmd.Long == ""
	if !cmd.Hidden && !onlyHoldsOthers {
		describeUse(page, cmd)
	}
	for _, sub := range cmd.Commands() {
		describeCommand(page, sub)
	}
}

func describeUse(page *strings.Builder, cmd *cobra.Command) {
	text := cmd.Long
	if text == "" {
		text = cmd.Short + "."
	}
	fmt.Fprintf(page, "\n### `%s`\n\n%s\n", strings.TrimSuffix(cmd.UseLine(), " [flags]"), text)
	header := "\n| Flag | Meaning |\n|---|---|\n"
	row := func(f *pflag.Flag) {
		if f.Name == "cd" {
			return
		}
		value, usage := pflag.UnquoteUsage(f)
		switch f.DefValue {
		case "", "false", "[]", "0s":
		default:
			if f.Name != "slots" && f.Name != "name" { // Those depend on the machine.
				usage += fmt.Sprintf(" (default `%s`)", f.DefValue)
			}
		}
		fmt.Fprintf(page, "%s| `%s` | %s |\n", header, strings.TrimSpace("--"+f.Name+" "+value), usage)
		header = ""
	}
	cmd.LocalFlags().VisitAll(row)
	cmd.InheritedFlags().VisitAll(row)
}
