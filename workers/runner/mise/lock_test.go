package mise

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// mise's conda backend ignores a checksum that has no URL, and writes that of its download over it.
func TestARewrittenChecksumRefusesTheDownload(t *testing.T) {
	lock := func(checksum string) []byte {
		return []byte("[[tools.'conda:jq']]\nversion = '1.7'\noptions = { channel = 'own' }\nplatforms.'" + thisPlatform + "'.checksum = '" + checksum + "'\n")
	}
	entries, err := lockedEntries(lock("sha256:aa"), "conda:jq", "1.7")
	if err != nil {
		t.Fatal(err)
	}
	c := &checksums{tool: "conda:jq", version: "1.7", entries: entries, copies: []string{filepath.Join(t.TempDir(), "mise.lock")}}
	for checksum, refused := range map[string]bool{"sha256:AA": false, "blake3:bb": false, "sha256:bb": true} {
		if err := os.WriteFile(c.copies[0], lock(checksum), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := c.confirm(); (err != nil) != refused || refused && !strings.Contains(err.Error(), "mise.lock has sha256:aa") {
			t.Errorf("%s: got %v", checksum, err)
		}
	}
}
