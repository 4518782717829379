// Command demo drives a real MCP session against the built runclerk, on a small project in a
// scratch folder: a refusal, a pass and a failure. Then it shows the history.
package main

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/e2e/fixture"
)

//go:embed project
var project embed.FS

type demo struct {
	root    string
	session *mcp.ClientSession
}

func main() {
	root, err := os.MkdirTemp("", "runclerk-demo")
	if err == nil {
		d := demo{root: root}
		err = d.run(context.Background())
		_ = d.command("stop").Run() // It may never have started.
		os.RemoveAll(root)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (d *demo) command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(fixture.Checkout(), "bin", "runclerk"), args...)
	cmd.Dir, cmd.Stderr = filepath.Join(d.root, "shop"), os.Stderr
	cmd.Env = []string{
		"PATH=" + filepath.Join(fixture.Checkout(), ".tools", "bin") + ":" + os.Getenv("PATH"),
		"HOME=" + filepath.Join(d.root, "home"), "RUNCLERK_HOME=" + filepath.Join(d.root, "data"),
	}
	return cmd
}

func (d *demo) run(ctx context.Context) error {
	files, err := fs.Sub(project, "project")
	if err != nil {
		return err
	}
	if err := errors.Join(os.CopyFS(filepath.Join(d.root, "shop"), files), os.Mkdir(filepath.Join(d.root, "home"), 0o755)); err != nil {
		return err
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "demo", Version: "1"}, nil)
	if d.session, err = client.Connect(ctx, &mcp.CommandTransport{Command: d.command("mcp")}, nil); err != nil {
		return err
	}
	defer d.session.Close()
	for _, step := range []func() error{
		d.agent(ctx, "Nobody has trusted the project yet.", `{"task":"total"}`, "Untrusted"),
		d.person("A person reviews it.", "trust", "--yes"),
		d.agent(ctx, "A just recipe passes.", `{"task":"price","args":["green tea"]}`, "succeeded"),
		d.agent(ctx, "So does a mise task.", `{"task":"total"}`, "succeeded"),
		d.agent(ctx, "This one finds a real fault.", `{"task":"check"}`, "failed"),
		d.agent(ctx, "The sandbox keeps this one inside the project, and says what would let it out.", `{"task":"export"}`, "likely denied"),
		d.agent(ctx, "A recipe without the marker is closed to agents.", `{"task":"wipe"}`, "UnknownTask"),
		d.person("It is all on the record.", "history"),
		d.person("So are the refusals.", "history", "--refusals"),
		d.person("And the record is whole.", "audit", "verify"),
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) agent(ctx context.Context, caption, arguments, expected string) func() error {
	return func() error {
		fmt.Printf("\n# %s\nagent> run_task %s\n", caption, arguments)
		result, err := d.session.CallTool(ctx, &mcp.CallToolParams{Name: "run_task", Arguments: json.RawMessage(arguments)})
		if err != nil {
			return err
		}
		text := result.Content[0].(*mcp.TextContent).Text
		fmt.Println(strings.TrimSpace(text))
		if !strings.Contains(text, expected) {
			return fmt.Errorf("the demo expected %q; `bin/runclerk doctor` may say what is wrong", expected)
		}
		return nil
	}
}

func (d *demo) person(caption string, args ...string) func() error {
	return func() error {
		fmt.Printf("\n# %s\n$ runclerk %s\n", caption, strings.Join(args, " "))
		cmd := d.command(args...)
		cmd.Stdout = os.Stdout
		return cmd.Run()
	}
}
