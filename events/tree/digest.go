package tree

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
)

// Sum returns the digest of one file's content.
func Sum(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// Digest returns the digest of a set of files, whatever their order. It leaves out data files.
func Digest(files []events.File) string {
	hash := sha256.New()
	for _, f := range slices.SortedFunc(slices.Values(files), ByPath) {
		if f.Role != events.RoleData {
			fmt.Fprintf(hash, "%s %c %s\x00", f.Digest, kind(f), f.Path)
		}
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func kind(f events.File) byte {
	switch {
	case f.Symlink:
		return 'l'
	case f.Executable:
		return 'x'
	}
	return 'f'
}

// ByPath orders files by path.
func ByPath(a, b events.File) int { return strings.Compare(a.Path, b.Path) }
