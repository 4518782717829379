package mise

import (
	"bytes"
	"errors"
	"maps"
	"runtime"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/runclerk/runclerk/events/lazy"
)

var lockName = lazy.Regexp(`^mise\.(.+\.)?lock$`)

// A lockFile is the part of mise.lock that an installer may see. The file needs no trust, so it must
// not choose what enters the user's store, as its URLs and backends would. A checksum can only refuse.
type lockFile struct {
	Tools map[string][]lockEntry `toml:"tools"`
}

type lockEntry struct {
	Version string `toml:"version"`
	// Options only say which requests the entry is for.
	Options   map[string]string   `toml:"options,omitempty"`
	Platforms map[string]download `toml:"platforms,omitempty"`
}

type download struct {
	Checksum string `toml:"checksum,omitempty"`
	Size     int64  `toml:"size,omitempty"`
}

// thisPlatform is mise's name for this machine. That of a variant, such as one for musl, starts with it.
var thisPlatform = strings.NewReplacer("darwin", "macos", "amd64", "x64").Replace(runtime.GOOS + "-" + runtime.GOARCH)

// lockedEntries returns the entries of a lock file that have a checksum for one version of a tool on this machine.
func lockedEntries(content []byte, tool, version string) ([]lockEntry, error) {
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	var lock lockFile
	// mise writes a platform under the single key "platforms.NAME", which no struct can name.
	var keys struct {
		Tools map[string][]map[string]any `toml:"tools"`
	}
	if err := errors.Join(toml.Unmarshal(content, &lock), toml.Unmarshal(content, &keys)); err != nil {
		return nil, err
	}
	var entries []lockEntry
	for i, entry := range lock.Tools[tool] {
		platforms := map[string]download{}
		maps.Copy(platforms, entry.Platforms)
		if i < len(keys.Tools[tool]) {
			maps.Copy(platforms, platformKeys(keys.Tools[tool][i]))
		}
		maps.DeleteFunc(platforms, func(platform string, d download) bool {
			return d.Checksum == "" || !strings.HasPrefix(platform, thisPlatform)
		})
		if len(platforms) > 0 && strings.TrimPrefix(entry.Version, "v") == strings.TrimPrefix(version, "v") {
			entries = append(entries, lockEntry{Version: version, Options: entry.Options, Platforms: platforms})
		}
	}
	return entries, nil
}

func platformKeys(entry map[string]any) map[string]download {
	platforms := map[string]download{}
	for key, value := range entry {
		if platform, ok := strings.CutPrefix(key, "platforms."); ok {
			table, _ := value.(map[string]any)
			checksum, _ := table["checksum"].(string)
			size, _ := table["size"].(int64)
			platforms[platform] = download{Checksum: checksum, Size: size}
		}
	}
	return platforms
}
