package wire

import "encoding/json"

// A Tool is something to install.
type Tool struct {
	Name    string `json:"name"`
	Version string `json:"version"` // as requested, such as "22" or "latest"
	// Known is set if the project or the user configured the tool, or mise's own registry has it.
	Known bool `json:"known,omitempty"`
}

// MiseTools is the mise://tools resource: versions by the name of their tool.
type MiseTools map[string][]MiseVersion

// A MiseVersion is one version of a tool.
type MiseVersion struct {
	Version          string     `json:"version"`
	RequestedVersion string     `json:"requested_version"`
	InstallPath      string     `json:"install_path"`
	Installed        bool       `json:"installed"`
	Active           bool       `json:"active"`
	Source           MiseSource `json:"source"`
}

// A MiseSource is what asked for a version: a file, or a variable.
type MiseSource struct {
	Type  string `json:"type"`
	Path  string `json:"path,omitempty"`
	Key   string `json:"key,omitempty"`
	Value string `json:"value,omitempty"`
}

// A MiseTask is one element of the mise://tasks resource. The raw fields take several shapes, and
// are as mise printed them.
type MiseTask struct {
	Name          string          `json:"name"`
	Description   string          `json:"description"`
	Aliases       []string        `json:"aliases"`
	Source        string          `json:"source"`
	ConfigSources []string        `json:"config_sources"`
	Depends       []string        `json:"depends"`
	Daemons       json.RawMessage `json:"daemons,omitempty"`
	DependsPost   []string        `json:"depends_post"`
	WaitFor       []string        `json:"wait_for"`
	Env           []string        `json:"env"` // the directives, unevaluated
	Dir           *string         `json:"dir"`
	Hide          bool            `json:"hide"`
	Raw           bool            `json:"raw"`
	Interactive   bool            `json:"interactive"`
	Sources       []string        `json:"sources"`
	Outputs       json.RawMessage `json:"outputs"`
	Shell         *string         `json:"shell"`
	Quiet         bool            `json:"quiet"`
	Silent        json.RawMessage `json:"silent"`
	Tools         json.RawMessage `json:"tools"`
	Run           json.RawMessage `json:"run"`
	Usage         string          `json:"usage"`
}

// MiseConfig is the mise://config resource.
type MiseConfig struct {
	ConfigFiles []string `json:"config_files"`
	ProjectRoot *string  `json:"project_root"`
}

// MiseCommands is the result of list_commands.
type MiseCommands struct {
	Bin      string        `json:"bin"`
	Commands []MiseCommand `json:"commands"`
}

// A MiseCommand is one of mise's commands.
type MiseCommand struct {
	Command string  `json:"command"` // with its parents, as in "tasks ls"
	Help    *string `json:"help"`
	// Effect is "read", "write" or "destructive". Empty means unclassified, not safe.
	Effect string `json:"effect,omitempty"`
	Hidden bool   `json:"hidden"`
}
