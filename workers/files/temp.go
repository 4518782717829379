package files

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// SessionTemp returns the temp folder of a session in the project at root. The session's commands and the client's
// own tools see it at this one path. It ignores TMPDIR, which differs between the daemon and its clients.
func SessionTemp(dataDir, session, root string) string {
	return filepath.Join(SessionTemps(dataDir), shortHash(session, Real(root)))
}

// SessionTemps returns the folder that holds the temp folders of a data directory's sessions.
func SessionTemps(dataDir string) string {
	return filepath.Join(Real("/tmp"), "runclerk-"+shortHash(Real(dataDir)))
}

// shortHash keeps a temp folder's path short, since that of a unix socket in it may have only about 100 bytes.
func shortHash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:6])
}

// MakeSessionTemp creates a folder that [SessionTemp] named, for this user alone. It keeps what is there already.
func MakeSessionTemp(path string) error {
	if err := MakePrivate(filepath.Dir(path)); err != nil {
		return err
	}
	return MakePrivate(path)
}

// MakePrivate creates a folder for this user alone. Anyone can create a name in /tmp, so it refuses
// a folder that belongs to another user, and a symlink.
func MakePrivate(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		info, err = os.Lstat(path)
	}
	if err != nil {
		return err
	}
	if st, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(st.Uid) != os.Geteuid() {
		return fmt.Errorf("%s is for the temp files of sessions, but is not a folder of this user's: have it removed", path)
	}
	if info.Mode().Perm() != 0o700 {
		return os.Chmod(path, 0o700)
	}
	return nil
}
