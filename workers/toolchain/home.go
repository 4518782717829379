package toolchain

// A HomeFile holds a tool's settings for a task. It replaces the user's own file, which may also hold credentials. We
// use files because variables would not always work: sh drops those whose names are not identifiers, and a variable
// would override the project's own settings.
type HomeFile struct {
	Name    string // relative to the home
	Content []byte // nil if the user has no such settings
}
