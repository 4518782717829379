package wire

// A Catalog lists what a project's runners offer. A worker makes it by asking the runners;
// the orchestrator decides from it alone, and knows nothing else of just or mise.
type Catalog struct {
	Runners []Runner `json:"runners"` // those that the project has config for
	Tasks   []Task   `json:"tasks"`
	// Steering holds the dotenv files that need trust.
	Steering []Steering `json:"steering,omitempty"`
}

// A Steering says why a dotenv file needs trust: its variables can change what a runner executes.
type Steering struct {
	Path    string   `json:"path"`
	Reasons []string `json:"reasons"` // they never quote a value
	// Lines holds the indexes of the lines that a person must read, in order. The others may hold
	// secrets. It is empty if they must read the whole file.
	Lines []int `json:"lines,omitempty"`
}

// A Runner is one task runner, as a project uses it.
type Runner struct {
	Name    string `json:"name"` // "just" or "mise"
	Version string `json:"version,omitempty"`
	File    string `json:"file,omitempty"` // its main config file, relative to the project
	// Problem says why its tasks cannot be listed: the program is missing or too old, or the
	// config is broken. The other runners' tasks still work.
	Problem *Error `json:"problem,omitempty"`
	// Warnings names what the config defines and runclerk does not offer.
	Warnings []string `json:"warnings,omitempty"`
}

// CommandRunner is the runner of the tasks that runclerk.toml defines by their argv. It is no program.
const CommandRunner = "command"

// A Task is one recipe, mise task or command task.
type Task struct {
	Runner      string      `json:"runner"`
	Name        string      `json:"name"` // with its module or subproject path
	Aliases     []string    `json:"aliases,omitempty"`
	Description string      `json:"description,omitempty"`
	Groups      []string    `json:"groups,omitempty"`
	Exposure    Exposure    `json:"exposure"`
	Parameters  []Parameter `json:"parameters,omitempty"`
	// Closed says why the task may not run whatever its exposure: runclerk does not understand its
	// definition, or trust does not cover it. That closes the tasks that depend on it too.
	Closed string `json:"closed,omitempty"`
	// DefaultOf holds the names of the module whose default task this is. They are not aliases:
	// runclerk.toml allows and grants nothing by them.
	DefaultOf []string `json:"default_of,omitempty"`
	// TakesExtra is set if it takes arguments that it does not declare.
	TakesExtra bool `json:"takes_extra,omitempty"`
	// EndOptions is set if the runner looks for options among the arguments until it meets "--".
	EndOptions bool `json:"end_options,omitempty"`
	// Reserved lists the words that the runner would interpret itself, in any position.
	Reserved []string `json:"reserved,omitempty"`
	// Depends names the tasks of the same runner that running this one may run, at any depth.
	Depends []string `json:"depends,omitempty"`
	// Confirm is set if this task or a dependency asks for confirmation. Argv then answers it,
	// so the task must not start without a person's approval.
	Confirm bool `json:"confirm,omitempty"`
	// Question is what this task itself asks, if it asks in words of its own.
	Question string `json:"question,omitempty"`
	// Text is the recipe or script as its author wrote it, for the person who approves a run.
	Text string `json:"text,omitempty"`
	// RunsArguments is set if the task executes an argument or its content, whatever its characters.
	RunsArguments bool  `json:"runs_arguments,omitempty"`
	TimeoutMS     int64 `json:"timeout_ms,omitempty"` // the runner's own setting
	// Argv runs the task from the project's root once its arguments are appended.
	// Argv[0] is the runner's name, and no element is an absolute path into the project.
	// A command task's is as runclerk.toml has it, and runs in Dir.
	Argv []string `json:"argv"`
	Dir  string   `json:"dir,omitempty"` // relative to the root; empty for the root itself
}

// Exposure is what a task's own definition says about agents.
type Exposure string

// The exposures.
const (
	Marked   Exposure = "marked"   // open: it carries the allow-agent marker
	Open     Exposure = "open"     // open unless an allow list leaves it out: its runner has no marker
	Unmarked Exposure = "unmarked" // open only in mode "all", or when the allow list names it
	Private  Exposure = "private"  // never open
)

// A Parameter is one input of a task.
type Parameter struct {
	Name     string `json:"name"`
	Help     string `json:"help,omitempty"`
	Required bool   `json:"required,omitempty"`
	Variadic bool   `json:"variadic,omitempty"`
	// Default is the value used when none is given, if that is a literal.
	Default *string  `json:"default,omitempty"`
	Choices []string `json:"choices,omitempty"`
	Pattern string   `json:"pattern,omitempty"` // a regular expression that the runner itself enforces
	Long    string   `json:"long,omitempty"`    // given as --Long=value, not by position
	Short   string   `json:"short,omitempty"`   // given as -Short value
	Switch  bool     `json:"switch,omitempty"`  // an option that takes no value
}
