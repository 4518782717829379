package wire

// The operations by which the daemon checks the store for itself.
const (
	// OpCheckLog reads the whole log, so that the daemon learns of damage that a reader has found.
	OpCheckLog Op[None, None] = "check-log"
	// OpCheckCopies begins a verification. Each node of a cluster reads its own copy of the store. A single server only
	// makes sure that its next reads come from the disk and not from a cache.
	OpCheckCopies Op[None, []Copy] = "check-copies"
)

// A Copy is what a check found of one node's copy of the store.
type Copy struct {
	Node  string    `json:"node"`
	State CopyState `json:"state"`
	// Detail says what is damaged and how to mend it, or why the copy was not checked.
	Detail string `json:"detail,omitempty"`
}

// A CopyState is the result of checking a copy.
type CopyState string

// The results.
const (
	CopyIntact    CopyState = "intact"
	CopyDamaged   CopyState = "damaged"
	CopyUnchecked CopyState = "not checked"
)
