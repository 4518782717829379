// Package disk says how much of a disk one actor may take. It writes nothing.
package disk

import (
	"math"

	"golang.org/x/sys/unix"
)

// Share returns the most that one holder may have on the disk of a folder: a quarter of what would
// be free without the bytes that it has now. The share shrinks as others take theirs, so there is
// room left however small the disk is and however many they are.
func Share(dir string, has int64) int64 {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil || fs.Blocks == 0 {
		return math.MaxInt64 // The write itself will say what is wrong.
	}
	return (int64(fs.Bavail)*int64(fs.Bsize) + has) / 4 //nolint:unconvert // The types differ between systems.
}
