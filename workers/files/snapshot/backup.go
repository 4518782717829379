package snapshot

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// backUp saves each file that is about to leave the tree. A task may have moved its content to a
// place that no snapshot shows, and then this is the only copy.
func (m *merge) backUp(ctx context.Context) error {
	leaving := m.pending(func(e *edit) bool { return e.From.Kind != 0 && !e.onlyMode() })
	if len(leaving) == 0 {
		return nil
	}
	backup, err := openBackup(m.Backup)
	if err != nil {
		return fmt.Errorf("making a backup: %w", err)
	}
	defer backup.close()
	for _, e := range leaving {
		err := m.step("back up")
		if err == nil {
			err = m.save(backup, e)
		}
		if Changed(err) {
			e.state = conflict
		} else if err != nil {
			return fmt.Errorf("backing up %s in %s: %w", e.Path(), m.Backup, cause(err))
		}
	}
	if err := m.step("sync"); err != nil {
		return err
	}
	return syncFolders(ctx, backup, leaving)
}

// openBackup makes a folder whose name survives a power loss.
func openBackup(path string) (folder, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() || path == filepath.Dir(path) {
		return openTop(path)
	}
	parent, err := openBackup(filepath.Dir(path))
	if err != nil {
		return 0, err
	}
	defer parent.close()
	if err := os.MkdirAll(path, 0o700); err != nil {
		return 0, err
	}
	if err := parent.sync("."); err != nil {
		return 0, err
	}
	return openTop(path)
}

// save makes a hard link where it can, which takes no time and no room.
func (m *merge) save(backup folder, e *edit) error {
	from, err := m.top.open(e.Dir, false)
	if err != nil {
		return err
	}
	defer from.close()
	to, err := backup.open(e.Dir, true)
	if err != nil {
		return err
	}
	defer to.close()
	if err := to.remove(e.Name()); err != nil { // An interrupted merge may have left part of a copy.
		return err
	}
	if unix.Linkat(int(from), e.Name(), int(to), e.Name(), 0) == nil {
		return nil
	}
	return from.copyTo(to, e.Name(), e.Name(), e.From)
}
