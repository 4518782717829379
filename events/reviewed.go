package events

// Reviewed records which of a project's code a person has been shown, as of one approval. The next
// approval's review is compared with it. The event's subject is the project.
type Reviewed struct {
	Execution string `json:"execution"`
	Snapshot  string `json:"snapshot"` // that was approved
	// Shown is that snapshot, with each file that the review left out as a person last saw it, or absent.
	Shown   string `json:"shown"`
	Omitted int    `json:"omitted,omitempty"` // how many files it left out
}

// Type implements [Data].
func (*Reviewed) Type() Type { return TypeReviewed }
