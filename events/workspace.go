package events

// An execution has one of two workspaces. A local one runs in the user's own folder. A remote one
// runs in a worker's checkout of a snapshot that was sent to a team server. The stored events say
// which only by the fields that they fill, and this file alone reads that. To have stored files does
// not make an execution remote: a local one that awaits approval has them too.

// Remote reports whether the execution runs in a worker's checkout, and not in the user's folder.
func (r *Requested) Remote() bool { return r.Snapshot != "" }

// Remote reports whether the command was for a snapshot. If not, Dir is its folder, where one was found.
func (r *Refused) Remote() bool { return r.Snapshot != "" }

// ApprovedSnapshot returns the snapshot that a person reviews before they approve, or "" if there is none.
func (r *Requested) ApprovedSnapshot() string {
	if r.Approval == nil {
		return ""
	}
	if r.Remote() {
		return r.Snapshot
	}
	return r.Approval.Snapshot
}
