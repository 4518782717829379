package events

import "io/fs"

// Attached describes the process that waits for a shell command. The command ends if that process does.
type Attached struct {
	// Stdin is set if the command gets the caller's input, which is not stored.
	Stdin bool `json:"stdin,omitempty"`
	// OnePipe is set if the caller's stdout and stderr are one file. The command's are then one pipe, recorded as stdout.
	OnePipe bool `json:"one_pipe,omitempty"`
	// PWD is the caller's name for the folder in which the command starts, if that goes through a symlink.
	PWD string `json:"pwd,omitempty"`
	// Umask is the caller's, unless that is the usual 022.
	Umask *fs.FileMode `json:"umask,omitempty"`
}
