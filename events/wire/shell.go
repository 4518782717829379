package wire

// A Shell describes the shell that an agent's client would have run a command in. It changes how
// the command is read, and never what it can reach. Only a local command may have one.
type Shell struct {
	// Program is the path of the client's bash or zsh. With none, the command gets the usual shell.
	Program string `json:"program,omitempty"`
	// Startup is the path of a script with the user's functions, aliases and options. It runs
	// first, silently, and cannot change PATH.
	Startup string `json:"startup,omitempty"`
	// Prelude is the client's own code, which runs next. It does not end in a separator.
	Prelude string `json:"prelude,omitempty"`
	// FolderFile is where the shell writes the folder that it has ended in, if the command succeeds.
	FolderFile string `json:"folder_file,omitempty"`
}

// MaxPreludeBytes leaves room, in one argument of the shell, for the code around a [Shell.Prelude].
const MaxPreludeBytes = 100 << 10
