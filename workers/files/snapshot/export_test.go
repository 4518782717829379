package snapshot

// StagingName is where a merge keeps its unfinished work.
const StagingName = stagingName

// Watching returns the options with a function that is called before each step of a merge.
func (o MergeOptions) Watching(beforeStep func(step string) error) MergeOptions {
	o.beforeStep = beforeStep
	return o
}
