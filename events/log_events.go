package events

// Opened is the first event of every log.
type Opened struct {
	Log       string `json:"log"` // the log's id
	Format    int    `json:"format"`
	PublicKey string `json:"public_key"` // verifies checkpoints; a signed-note verifier key
}

// Sealed holds a checkpoint of all the events before it. Every export ends with one, so that a
// cut or altered end shows with nothing else to compare it to.
type Sealed struct {
	Checkpoint string `json:"checkpoint"`
}

// Refused records a command that was not admitted. Its subject is the project, if one was found.
type Refused struct {
	Command  string `json:"command"`
	Task     string `json:"task,omitempty"`
	Client   string `json:"client,omitempty"`
	Code     string `json:"code"`
	Reason   string `json:"reason"`
	Snapshot string `json:"snapshot,omitempty"` // on a team server
	Dir      string `json:"dir,omitempty"`      // or else the project's folder
	// Skipped counts this actor's refusals since the last one recorded, which the rate limit left out.
	Skipped int `json:"skipped,omitempty"`
}

// OutputRemoved records that retention removed the oldest output.
type OutputRemoved struct {
	Before uint64 `json:"before"` // every frame with a lower sequence number is gone
}

// Type implements [Data].
func (*Opened) Type() Type { return TypeOpened }

// Type implements [Data].
func (*Sealed) Type() Type { return TypeSealed }

// Type implements [Data].
func (*Refused) Type() Type { return TypeRefused }

// Type implements [Data].
func (*OutputRemoved) Type() Type { return TypeOutputRemoved }
