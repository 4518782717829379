// Package textfile reads text as people's editors save it, and quotes values for their files. It does no I/O.
package textfile

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a text file's content as UTF-8, whichever byte order mark it was saved with.
func Decode(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return text, err
}
