package toolchain

// A HomeFile holds a tool's settings as a task gets them, in place of the user's own file, which
// may have credentials in it too. Tools find a file where a variable would not reach them: sh
// drops the names that it cannot spell, and a variable outranks the project's own settings.
type HomeFile struct {
	Name    string // relative to the home
	Content []byte // nil if the user has no such settings
}
