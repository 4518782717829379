package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	privateRecheck = time.Second // how soon a new private file is noticed
	privateRescan  = time.Minute // how soon a change of mode is
)

// privateFiles finds what root must not show its tasks in the system folders: whatever is not
// world-readable. Dropping capabilities is not enough, because root owns those files.
// Configuration folders are searched whole; software folders are too large, so only near the top.
// At the full level, disown covers the rest where it can.
type privateFiles struct {
	mu               sync.Mutex
	paths            []string
	folders          watchlist
	checked, scanned time.Time
}

func (p *privateFiles) list() []string {
	if os.Geteuid() != 0 {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.checked) < privateRecheck {
		return p.paths
	}
	if time.Since(p.scanned) >= privateRescan || !p.folders.untouched() {
		const whole = 32
		p.paths, p.folders = nil, watchlist{root: atWorkingDirectory}
		for _, folder := range []string{"/etc", "/usr/etc", "/usr/local/etc", "/usr/local/ssl"} {
			p.scan(folder, whole)
		}
		p.scan("/opt", 2)
		p.scanned = time.Now()
	}
	p.checked = time.Now()
	return p.paths
}

func (p *privateFiles) scan(folder string, depth int) {
	p.folders.addFolder(folder)
	entries, _ := os.ReadDir(folder) // what we cannot list, a task cannot
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink != 0 {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		switch mode := info.Mode(); {
		case mode&0o004 == 0, mode.IsDir() && mode&0o001 == 0:
			p.paths = append(p.paths, path)
		case mode.IsDir() && depth > 1:
			p.scan(path, depth-1)
		}
	}
}
