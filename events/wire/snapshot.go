package wire

import (
	"crypto/sha256"
	"encoding/hex"
)

// The operations on snapshots. On a laptop they store only the trees that await approval.
const (
	OpOffer  Op[Offer, Lacking]      = "offer"
	OpUpload Op[Upload, None]        = "upload"
	OpFetch  Op[Fetch, Bytes]        = "fetch" // replies with a pack of the first blobs asked for
	OpPush   Op[Source, ProjectInfo] = "push"
)

// OpTakeName gives a project's name to the repository of a source, which needs no snapshot.
const OpTakeName Op[Source, None] = "take-name"

// A Digest names a blob by its SHA-256. A snapshot is named by the digest of its top folder.
type Digest [sha256.Size]byte

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (d Digest) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, d[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Digest) UnmarshalText(text []byte) error {
	if len(text) == hex.EncodedLen(len(d)) {
		if _, err := hex.Decode(d[:], text); err == nil {
			return nil
		}
	}
	return Errorf(InvalidRequest, "%.80q is not a snapshot's digest: give all 64 hex digits", text)
}

// ParseDigest reads what [Digest.String] wrote.
func ParseDigest(text string) (Digest, error) {
	var d Digest
	err := d.UnmarshalText([]byte(text))
	return d, err
}

// An Offer asks what the server lacks of a snapshot.
type Offer struct {
	Project string `json:"project"`
	Root    Digest `json:"root"`
	// Fresh lists blobs that are likely new. The server cannot know of those below a folder that
	// it lacks, so this saves a round trip for each level.
	Fresh []Digest `json:"fresh,omitempty"`
	// Execution is the one that changed these files, when its worker sends them.
	Execution string `json:"execution,omitempty"`
	// Naming lets the server refuse another repository's files before they are sent.
	Naming *Naming `json:"naming,omitempty"`
}

// Lacking answers an [Offer]. With no blobs, the server has the whole snapshot, and keeps it.
type Lacking struct {
	Blobs []Digest `json:"blobs,omitempty"`
}

// An Upload carries a pack of blobs.
type Upload struct {
	Project   string
	Pack      []byte
	Execution string // as in [Offer]
}

// MarshalBinary implements [encoding.BinaryMarshaler].
func (u Upload) MarshalBinary() ([]byte, error) {
	return Messages{List: []Message{{Subject: u.Project, Data: u.Pack}, {Subject: u.Execution}}}.MarshalBinary()
}

// UnmarshalBinary implements [encoding.BinaryUnmarshaler].
func (u *Upload) UnmarshalBinary(data []byte) error {
	var m Messages
	if err := m.UnmarshalBinary(data); err != nil || len(m.List) == 0 {
		return errShortMessages
	}
	u.Project, u.Pack = m.List[0].Subject, m.List[0].Data
	if len(m.List) > 1 {
		u.Execution = m.List[1].Subject
	}
	return nil
}

// Fetch asks for blobs.
type Fetch struct {
	Project string   `json:"project"`
	Blobs   []Digest `json:"blobs"`
}
