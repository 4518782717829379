package events

// A Kind is the sort of work that an execution does.
type Kind string

// The kinds of execution.
const (
	KindTask    Kind = "task"
	KindInstall Kind = "install"
	KindExec    Kind = "exec" // a shell command
)

// Kinds returns every kind of execution.
func Kinds() []Kind { return []Kind{KindTask, KindInstall, KindExec} }

// RunsProjectCode reports whether executions of this kind run the project's own files, which
// whoever approves one must then be shown.
func (k Kind) RunsProjectCode() bool { return k != KindInstall }

// Tool returns what an install installs, as NAME@VERSION. Other kinds have none.
func (r *Requested) Tool() string {
	if r.Kind != KindInstall {
		return ""
	}
	return r.Task + "@" + r.Version
}
