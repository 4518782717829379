package wire

// OpPrune deletes unused snapshots now. It replies with the bytes that it freed.
const OpPrune Op[Prune, uint64] = "prune"

// Prune says whose snapshots to delete. With neither Actor nor All, they are the caller's own.
type Prune struct {
	Actor string `json:"actor,omitempty"`
	All   bool   `json:"all,omitempty"`
	// Pushed gives up the pushed snapshots too.
	Pushed bool `json:"pushed,omitempty"`
}

// SnapshotUsage is how much of a team server's snapshots is charged to one actor.
type SnapshotUsage struct {
	Actor string `json:"actor"`
	Bytes int64  `json:"bytes"`
	Quota int64  `json:"quota"`
}
