package sandbox

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A room is the set of namespaces and mounts that implements a view at the full level. It holds one thread and the
// processes that the thread starts.
type room struct {
	host    watchlist // the sources, as the helper's own mount namespace shows them
	inside  watchlist // the mounts, which vanish or move when the host replaces what they cover
	scratch scratch
	pins    pinSet
	keeper  *keeper
	// users counts the room's thread, and the commands that have left processes in it.
	users atomic.Int32
	gate  *gate
	// singleUse is set if a pin had to be a copy for a reason that may be temporary.
	singleUse bool

	// The system folders are half of all sources and are hardly ever replaced, so they are checked less often.
	system        watchlist
	systemChecked time.Time
}

const systemRecheck = time.Second

// enterRoom confines the calling thread for good. The room must be left, even after an error.
// With commons, it shares their network, IPC and temp space.
func enterRoom(v *View, private []string, abi int, shared *commons) (*room, error) {
	r := &room{host: watchlist{root: -1}, inside: watchlist{root: atWorkingDirectory}}
	r.users.Store(1)
	r.pins.copies.folder, r.pins.paths = -1, map[string]bool{}
	var err error
	if r.host.root, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return r, err
	}
	r.system.root = r.host.root
	if r.gate, err = openGate(v.Guard.Gate); err != nil {
		return r, err
	}
	b := &builder{room: r, view: v, commons: shared}
	defer b.close()
	if err := b.unshareNamespaces(); err != nil {
		return r, unavailableError{err}
	}
	override := needsFileOverride(v) // This must see the host's files, so it comes before build.
	if err := b.build(private); err != nil {
		return r, err
	}
	if r.keeper, err = startKeeper(&r.pins, r.gate, override, v.guarded(), shared != nil); err != nil {
		return r, unavailableError{err}
	}
	if err := confineInRoom(b, override, abi); err != nil {
		return r, unavailableError{err}
	}
	return r, nil
}

// current reports whether the room still shows what a new one would.
func (r *room) current() bool {
	if time.Since(r.systemChecked) > systemRecheck {
		if !r.system.unchanged() {
			return false
		}
		r.systemChecked = time.Now()
	}
	return !r.singleUse && r.host.unchanged() && r.inside.unchanged()
}

// inhabited reports whether earlier commands have processes in the room.
func (r *room) inhabited() bool { return r.users.Load() > 1 }

// leave closes the room after its last user. Until then its guard and its pins hold.
func (r *room) leave() {
	if r.users.Add(-1) > 0 {
		return
	}
	if r.keeper != nil {
		r.keeper.stop()
	}
	r.pins.close()
	r.gate.close()
	closeAll(r.host.root)
}

func (b *builder) unshareNamespaces() error {
	namespaces := unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWIPC
	if b.commons != nil {
		// A mount can be cloned only in the namespace that it is in.
		temp, err := cloneMount(b.commons.temp.memory, noDevices)
		if err != nil {
			return fmt.Errorf("share the session's /tmp: %w", err)
		}
		b.temp, namespaces = b.hold(temp), unix.CLONE_NEWNS
	}
	if err := unix.Unshare(namespaces); err != nil {
		return fmt.Errorf("create namespaces: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	if b.commons != nil {
		return nil
	}
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("raise the loopback interface: %w", err)
	}
	return nil
}

func raiseLoopback() error {
	fd, err := hostSocket(unix.AF_INET)
	if err != nil {
		return err
	}
	defer closeAll(fd)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo)
}

func confineInRoom(b *builder, override bool, abi int) error {
	if err := dropPrivilegesInRoom(override); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	// Tasks write files directly if there is no guard, or if the broker cannot run here. Gaps reports what the second
	// case leaves unprotected.
	brokered := b.view.guarded() && b.room.keeper.listen()
	// The mounts decide what a task sees. Landlock adds two rules: files change only through the broker, and pipes and
	// sockets on a read-only mount stay closed. Its first version would also forbid every rename between folders, so we
	// do not use that version.
	if abi >= abiRefer {
		if err := landlockRoom(b.writable, append(b.sockets, b.sharedFolders()...), brokered, abi); err != nil {
			return fmt.Errorf("apply Landlock: %w", err)
		}
	}
	return installFilter(commonRules())
}
