package mcpfront

import (
	"context"
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/mcpfront/starter"
	"github.com/runclerk/runclerk/orchestrator/client"
	"github.com/runclerk/runclerk/workers/files"
)

type listArgs struct {
	Filter   string `json:"filter,omitempty" jsonschema:"Only the recipes of this group; * and ? are wildcards."`
	Justfile string `json:"justfile,omitempty" jsonschema:"List this justfile's project, not the session's."`
	projectArg
}

func (c *call) list(ctx context.Context, args listArgs) (_ *mcp.CallToolResult, err error) {
	var source wire.Source
	if args.Justfile != "" && c.overHTTP() {
		source = wire.Source{Project: args.Project, Justfile: args.Justfile}
	} else if args.Justfile != "" {
		justfile := c.absolute(args.Justfile)
		source = c.at(filepath.Dir(justfile))
		source.Justfile = justfile
	} else if source, err = c.source(ctx, args.Project); err != nil {
		return nil, err
	}
	listing, err := c.client.List(ctx, source)
	if err != nil {
		return nil, err
	}
	result := struct {
		Recipes  []wire.ListedTask `json:"recipes"`
		Trusted  bool              `json:"trusted"`
		Problems []string          `json:"problems,omitempty"`
		Next     string            `json:"next,omitempty"`
	}{Recipes: listing.Tasks, Trusted: listing.Trusted, Problems: listing.Problems}
	if args.Filter != "" {
		if result.Recipes, err = inGroups(listing.Tasks, args.Filter); err != nil {
			return nil, err
		}
	}
	switch {
	case listing.Waiting != "":
		result.Next = listing.Waiting
	case len(listing.Tasks) == 0 && len(listing.Problems) == 0:
		result.Next = noTasks(listing)
	case !listing.Trusted:
		result.Next = "nothing can run until the user runs, in their own terminal: " + listing.TrustCommand(source)
	}
	return c.jsonResult(result)
}

// noTasks says what an agent can do in a project that has no task for it.
func noTasks(listing wire.Listing) string {
	if listing.ExecOpen {
		return "there are no tasks, but shell commands are open: call exec"
	}
	return "tell the user that " + wire.NoOpenTasks + wire.OrSetup
}

// inGroups returns the recipes with a group that a pattern matches. In it, * is any text and ? any one character.
func inGroups(recipes []wire.ListedTask, pattern string) ([]wire.ListedTask, error) {
	const maxBytes = 1024
	if len(pattern) > maxBytes {
		return nil, wire.Errorf(wire.InvalidRequest, "filter may have at most %d bytes: give a group's name", maxBytes)
	}
	wildcards := strings.NewReplacer(`\\`, `\\`, `\*`, `.*`, `\?`, `.`)
	group, err := regexp.Compile(`^(?s)` + wildcards.Replace(regexp.QuoteMeta(pattern)) + `$`)
	if err != nil {
		return nil, wire.Errorf(wire.InvalidRequest, "filter cannot be used: %v", err)
	}
	return slices.DeleteFunc(slices.Clone(recipes), func(r wire.ListedTask) bool { return !slices.ContainsFunc(r.Groups, group.MatchString) }), nil
}

// describe returns the source that a call means, and how its project stands.
func (c *call) describe(ctx context.Context, arg projectArg) (wire.Source, wire.ProjectInfo, error) {
	source, err := c.source(ctx, arg.Project)
	if err != nil {
		return source, wire.ProjectInfo{}, err
	}
	project, err := client.Call(ctx, c.client, wire.OpProject, source)
	return source, project, err
}

func (c *call) info(ctx context.Context, args projectArg) (*mcp.CallToolResult, error) {
	source, project, err := c.describe(ctx, args)
	if err != nil {
		return nil, err
	}
	status, err := client.Call(ctx, c.client, wire.OpStatus, wire.None{})
	if err != nil {
		return nil, err
	}
	result := struct {
		wire.ProjectInfo
		Safe    bool              `json:"safe_mode,omitempty"`
		Sandbox events.Level      `json:"sandbox"`
		Workers []wire.WorkerInfo `json:"workers"`
		Docs    string            `json:"docs"`
	}{ProjectInfo: project, Safe: source.Safe, Sandbox: status.WeakestSandbox(), Workers: status.Workers, Docs: guideURI}
	return c.jsonResult(result)
}

type initArgs struct {
	ProjectType  string `json:"project_type,omitempty" jsonschema:"rust, vite-react or go. Default: judged by the project's files."`
	TemplateFile string `json:"template_file,omitempty" jsonschema:"A file inside the project to copy in place of the built-in template."`
	projectArg
}

func (c *call) init(ctx context.Context, args initArgs) (*mcp.CallToolResult, error) {
	if c.overHTTP() {
		return nil, wire.Errorf(wire.InvalidRequest, "over HTTP there is no folder to write a justfile in: run `runclerk init` in a checkout, then `runclerk push`")
	}
	source, project, err := c.describe(ctx, args.projectArg)
	if err != nil {
		return nil, err
	}
	if source.Safe {
		return nil, wire.Errorf(wire.SafeMode, "safe mode is on (MISE_SAFE or --safe), so nothing is written: restart the server without it")
	}
	dir := project.Workdir
	if source.Chosen { // A folder that was named gets the justfile itself, and so becomes a project.
		dir = files.Real(source.Dir)
	}
	path, err := starter.Write(dir, starter.Options{Type: args.ProjectType, TemplateFile: args.TemplateFile, OwnTemplate: c.Template})
	if err != nil {
		return nil, err
	}
	return c.jsonResult(struct {
		Justfile string `json:"justfile"`
		Next     string `json:"next"`
	}{path, "ask the user to review it in their own terminal with: " + source.TrustCommand(dir)})
}

type listCommandsArgs struct {
	IncludeHidden bool `json:"include_hidden,omitempty" jsonschema:"Also the commands that mise hides from its help."`
}

func (c *call) listCommands(ctx context.Context, args listCommandsArgs) (*mcp.CallToolResult, error) {
	query := wire.MiseQuery{Source: c.client.Source(c.Dir), View: wire.ViewCommands}
	if args.IncludeHidden {
		query.View = wire.ViewAllCommands
	}
	commands, err := client.Call(ctx, c.client, wire.OpMise, query)
	if err != nil {
		return nil, err
	}
	return c.jsonResult(json.RawMessage(commands))
}
