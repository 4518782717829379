package events

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// A File is a file known by its content.
type File struct {
	// Path is slash-separated and relative to the project's root, or absolute for a file outside it.
	Path       string   `json:"path"`
	Digest     string   `json:"digest"` // SHA-256, in hex
	Executable bool     `json:"executable,omitempty"`
	Symlink    bool     `json:"symlink,omitempty"` // its content is the link's target; never in config
	Role       FileRole `json:"role,omitempty"`
}

// ByPath orders files by path.
func ByPath(a, b File) int { return strings.Compare(a.Path, b.Path) }

// ConfigDigest returns the digest by which a project's config files are trusted, whatever their
// order. It leaves out data files. The log holds these digests, so the form must not change.
func ConfigDigest(files []File) string {
	hash := sha256.New()
	for _, f := range slices.SortedFunc(slices.Values(files), ByPath) {
		if f.Role != RoleData {
			fmt.Fprintf(hash, "%s %c %s\x00", f.Digest, f.kindLetter(), f.Path)
		}
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func (f File) kindLetter() byte {
	switch {
	case f.Symlink:
		return 'l'
	case f.Executable:
		return 'x'
	}
	return 'f'
}

// A FileRole says how a config file bears on trust.
type FileRole string

// The roles of config files.
const (
	// RoleDefinition files define tasks: adding, editing or removing one needs new trust.
	RoleDefinition FileRole = ""
	// RoleOverride files, such as mise.local.toml, are definitions that may be missing.
	RoleOverride FileRole = "override"
	// RoleData files are recorded but need no trust: dotenv data, mise.lock, the user's global config.
	RoleData FileRole = "data"
)

// Git is the state of a working tree's repository.
type Git struct {
	Commit string `json:"commit,omitempty"`
	Dirty  bool   `json:"dirty,omitempty"` // a file differs from the commit, or is neither tracked nor ignored
}

// Describe returns the commit, and says whether the tree differs from it.
func (g Git) Describe() string {
	if g.Dirty {
		return g.Commit + " with uncommitted changes"
	}
	return g.Commit
}

// Trusted records that a person read a project's config and accepted it.
// The event's subject is the project.
type Trusted struct {
	Dir      string `json:"dir"`
	Config   string `json:"config"` // the ConfigDigest of Files
	Files    []File `json:"files"`
	Snapshot string `json:"snapshot,omitempty"` // that they were read from, on a team server
	// Omitted lists the files whose content the review did not show.
	Omitted []string `json:"omitted,omitempty"`
	// Policy is what runclerk.toml says, if it has [exec]. It bounds what runs while an edit waits for a review.
	Policy json.RawMessage `json:"policy,omitempty"`
}

// Untrusted withdraws all trust from the project that is the event's subject.
type Untrusted struct{}

// Type implements [Data].
func (*Trusted) Type() Type { return TypeTrusted }

// Type implements [Data].
func (*Untrusted) Type() Type { return TypeUntrusted }
