package sandbox

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/runclerk/runclerk/workers/files"
)

// A pinSet keeps a room's pins showing their bytes, whatever the host does to their files.
//
// Where possible, a pin is the host's own file, mounted read-only, so that git and make see it as unchanged. While a
// command runs, we hold a lease on that file, which blocks any writer until we have mounted a copy over it. A lease
// cannot block a rename, which removes the mount. We notice that and mount a copy at once, and kill a command that may
// have read the new file.
type pinSet struct {
	keeper *keeper
	copies copyStore
	pins   []*hostPin
	paths  map[string]bool // of pins

	mu      sync.Mutex
	shown   watchlist
	folders []int // descriptors that signal a change to a folder's entries
	missing bool  // some pin's file is gone for now
	state   readingState
	command family // nil while none runs
	started time.Time
	changed string // the pin for which the command was killed
}

// A hostPin is a pin that lies over a file of the host's.
type hostPin struct {
	*Pin
	shown files.FileID

	// These apply only while the pin is the host's own file.
	file     int   // or -1
	verified int64 // the ctime at which its content was last found to match
	leased   bool
}

// A readingState says how far a command is with reading its pins.
type readingState int

const (
	notRunning readingState = iota
	reading                 // it has started no other process yet
	hasRead
)

// A copyStore is a folder for files of fixed content, to be mounted.
type copyStore struct {
	folder, count int
}

// mount returns a read-only mount of a new file, attached nowhere yet. like, if not nil, gives its times.
func (s *copyStore) mount(content []byte, mode uint32, like *unix.Stat_t) (int, error) {
	s.count++
	name := strconv.Itoa(s.count)
	fd, err := unix.Openat(s.folder, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	_, err = file.Write(content)
	if like != nil {
		err = errors.Join(err, unix.UtimesNanoAt(s.folder, name, []unix.Timespec{like.Atim, like.Mtim}, 0))
	}
	if err := errors.Join(err, unix.Fchmod(fd, mode)); err != nil {
		return -1, err
	}
	return cloneMount(fd, readOnly|noDevices)
}

func (p *Pin) mode() uint32 {
	if p.Executable {
		return 0o555
	}
	return 0o444
}

// matches reports whether an open file is what the pin shows.
func (p *Pin) matches(fd int) bool {
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG || st.Size != int64(len(p.Content)) || p.Executable && st.Mode&0o100 == 0 {
		return false
	}
	content := make([]byte, len(p.Content))
	n, err := unix.Pread(fd, content, 0)
	return err == nil && bytes.Equal(content[:n], p.Content)
}

// openToRead opens a file that is held by an O_PATH descriptor. It returns -1 if it cannot.
func openToRead(held int) int {
	if fileType(held) != unix.S_IFREG {
		return -1
	}
	fd, err := unix.Open(ownPath(held), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1
	}
	return fd
}

func setLease(fd, kind int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, kind)
	return err
}

// mountOver returns the mount for a pin that lies over a host's file, which is held by an O_PATH descriptor. reusable
// is false if the mount is a copy and a later room might be able to use the host's file.
func (s *pinSet) mountOver(pin *Pin, held int) (mount int, reusable bool, err error) {
	p := &hostPin{Pin: pin, file: -1}
	s.pins, s.paths[pin.Path] = append(s.pins, p), true
	fd := openToRead(held)
	if !pin.matches(fd) {
		closeAll(fd)
		mount, err = s.copies.mount(pin.Content, pin.mode(), nil)
		return mount, false, err
	}
	// We can only lease a file that we own, that is on a local disk, and that nobody has open for writing.
	leaseErr := errors.Join(setLease(fd, unix.F_RDLCK), setLease(fd, unix.F_UNLCK))
	var limit unix.Rlimit
	if leaseErr == nil && unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && uint64(fd) < limit.Cur/2 {
		p.file = fd
		mount, err = cloneMount(held, readOnly|noDevices)
		return mount, true, err
	}
	defer closeAll(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return -1, false, err
	}
	mount, err = s.copies.mount(pin.Content, st.Mode&0o777, &st)
	return mount, errors.Is(leaseErr, unix.EACCES) || errors.Is(leaseErr, unix.EINVAL) || leaseErr == nil, err
}

// watch arranges for a signal to the keeper whenever a pin changes. It runs on the keeper's thread.
func (s *pinSet) watch(k *keeper) {
	s.keeper = k
	s.watchFolders()
	s.watchMounts()
	_ = unix.Tgkill(os.Getpid(), k.thread, unix.SIGIO) // for what changed while the room was built
}

func (s *pinSet) signalKeeper(fd int) {
	const setOwner, thread = 15, 0 // F_SETOWN_EX, F_OWNER_TID
	owner := [2]int32{thread, int32(s.keeper.thread)}
	_, _, _ = unix.Syscall(unix.SYS_FCNTL, uintptr(fd), setOwner, uintptr(unsafe.Pointer(&owner)))
}

// watchFolders uses dnotify, which unlike inotify takes nothing from the quota of the user's editor.
func (s *pinSet) watchFolders() {
	const created, deleted, renamed, always = 0x4, 0x8, 0x10, 0x80000000
	closeAll(s.folders...)
	s.folders = nil
	seen := map[string]bool{"/": true}
	for _, p := range s.pins {
		for dir := filepath.Dir(p.Path); !seen[dir]; dir = filepath.Dir(dir) {
			seen[dir] = true
			if fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
				s.folders = append(s.folders, fd)
				s.signalKeeper(fd)
				_, _, _ = unix.Syscall(unix.SYS_FCNTL, uintptr(fd), unix.F_NOTIFY, created|deleted|renamed|always)
			}
		}
	}
}

func (s *pinSet) watchMounts() {
	s.shown = watchlist{root: atWorkingDirectory}
	for _, p := range s.pins {
		s.shown.add(p.Path, p.shown)
	}
}

// lease blocks writers of the host's file, and reports whether it could and the file still matches the pin.
func (s *pinSet) lease(p *hostPin) bool {
	s.signalKeeper(p.file) // The kernel forgets the signal's target when a lease ends.
	p.leased = setLease(p.file, unix.F_RDLCK) == nil
	now := files.StampInMount(p.file, "")
	if !p.leased || now.Changed != p.verified && !p.matches(p.file) {
		return false
	}
	if now.Settled(time.Now()) {
		p.verified = now.Changed
	}
	return true
}

// start starts a command, with the pins secured until end is called.
func (s *pinSet) start(t *processTree, start func() error) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var unsure []*hostPin
	for _, p := range s.pins {
		if p.file >= 0 && !s.lease(p) {
			unsure = append(unsure, p)
		}
	}
	if len(unsure) > 0 {
		s.mu.Unlock()
		s.keeper.do(func() {
			for _, p := range unsure {
				err = errors.Join(err, s.cover(p))
				p.forgetFile()
			}
			s.watchMounts()
		})
		s.mu.Lock()
	}
	if err != nil {
		return err
	}
	s.state, s.command, s.started, s.changed = reading, t.family, time.Now(), ""
	return start()
}

// reading reports whether the command may still be reading its pins. It needs no lock: only the thread that supervises
// the command calls it, and the state changes only at that thread's request.
func (s *pinSet) reading() bool { return s != nil && len(s.pins) > 0 && s.state == reading }

// nextLook returns how long to wait before calling lookForProgress. The shortest tasks end before the first call.
func (s *pinSet) nextLook() time.Duration { return max(5*time.Millisecond, time.Since(s.started)/4) }

// lookForProgress checks whether the command has started another process. If so, it has finished reading its pins.
func (s *pinSet) lookForProgress() {
	if len(s.command.processes()) <= 1 {
		return
	}
	s.keeper.do(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.state = hasRead
	})
}

// end returns the pin for which the command was killed, if any.
func (s *pinSet) end() (changed string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.pins {
		if p.leased {
			p.leased = false
			_ = setLease(p.file, unix.F_UNLCK) // It fails only if the lease has ended already.
		}
	}
	s.state, s.command = notRunning, nil
	return s.changed
}

// check is called on the keeper's thread after each signal.
func (s *pinSet) check() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.missing || !s.shown.unchanged() {
		s.keeper.privileged(s.coverReplaced)
	}
	for _, p := range s.pins {
		if !p.leased {
			continue
		}
		if lease, _ := unix.FcntlInt(uintptr(p.file), unix.F_GETLEASE, 0); lease != unix.F_RDLCK {
			s.keeper.privileged(func() { s.yieldToWriter(p) })
		}
	}
}

func (s *pinSet) coverReplaced() {
	s.watchFolders() // A folder may be a new one too.
	s.missing = false
	for _, p := range s.pins {
		now := files.StampInMount(atWorkingDirectory, p.Path).ID
		switch now {
		case files.FileID{}:
			p.shown, s.missing = now, true
		case p.shown:
		default:
			s.coverReplacement(p)
		}
	}
	s.watchMounts()
}

func (s *pinSet) coverReplacement(p *hostPin) {
	// Even if the content matches now, it may have differed a moment ago.
	if s.state == reading {
		s.kill(p)
	}
	var replacement unix.Stat_t
	_ = unix.Stat(p.Path, &replacement) // If it has gone again, nobody has it open by this name.
	if s.cover(p) != nil || s.hasOpen(&replacement) {
		s.kill(p)
	}
}

// yieldToWriter lets the host write a pinned file, once the command can no longer read it.
func (s *pinSet) yieldToWriter(p *hostPin) {
	const patience = 250 * time.Millisecond
	var st unix.Stat_t
	err := errors.Join(unix.Fstat(p.file, &st), s.cover(p))
	for deadline := time.Now().Add(patience); err == nil && s.hasOpen(&st); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			err = os.ErrDeadlineExceeded // A shell reads its script as it goes.
		}
	}
	if err != nil {
		s.kill(p)
	}
	p.forgetFile()
	s.watchMounts()
}

// cover mounts a copy over whatever is at a pin's path.
func (s *pinSet) cover(p *hostPin) error {
	point, err := unix.Open(p.Path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err == nil {
		defer closeAll(point)
		var mount int
		if mount, err = s.copies.mount(p.Content, p.mode(), nil); err != nil {
			return err
		}
		defer closeAll(mount)
		err = attach(mount, point)
		p.shown = files.StampInMount(mount, "").ID
	}
	if isMissing(err) { // The host has just removed the file. We get a signal when a new one appears.
		s.missing = true
		return nil
	}
	return err
}

// forgetFile closes the host's file, which also ends the lease.
func (p *hostPin) forgetFile() {
	closeAll(p.file)
	p.file, p.leased = -1, false
}

func (s *pinSet) kill(p *hostPin) {
	if s.state != notRunning && s.command.signal(unix.SIGKILL) {
		s.changed = p.Path
	}
}

// hasOpen reports whether a command is running, and one of its processes has a file open.
func (s *pinSet) hasOpen(file *unix.Stat_t) bool {
	return s.command != nil && slices.ContainsFunc(s.command.processes(), func(p process) bool {
		folder := "/proc/" + strconv.Itoa(p.PID) + "/fd/"
		names, _ := namesIn(folder) // A process that has ended holds nothing.
		return slices.ContainsFunc(names, func(name string) bool {
			var st unix.Stat_t
			return unix.Stat(folder+name, &st) == nil && inodeOf(&st) == inodeOf(file)
		})
	})
}

func (s *pinSet) close() {
	closeAll(s.copies.folder)
	closeAll(s.folders...)
	for _, p := range s.pins {
		p.forgetFile()
	}
}
