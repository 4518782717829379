// Package machine is all that happens on a worker's own machine: it reads projects, and runs their
// tasks and installs in the sandbox. It turns grants into a sandbox's view, and knows nothing of NATS.
//
// Whatever a project has a say in runs in the sandbox, the runners' listings and git's work on
// the repository included.
//
// An execution varies in three ways, and each has one home: its kind (kinds.go), where its files are
// ([Workspace]), and what its sandbox can do ([sandbox.Backend]).
package machine

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/egress"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/sandbox"
	"github.com/runclerk/runclerk/workers/secret"
	"github.com/runclerk/runclerk/workers/workspace"
)

// ErrStopping is the cause with which to cancel an execution because its worker is stopping.
var ErrStopping = errors.New("runclerk was stopped while it ran")

// ErrCutOff is the cause with which to kill an execution at once, because its lease is about to end.
var ErrCutOff = fmt.Errorf("its worker was cut off from the server, and %w", sandbox.ErrKill)

// How many readings of projects are kept, and the roots of how many folders.
const (
	maxProjects = 64
	maxFolders  = 256
)

// Config describes a machine.
type Config struct {
	Level   events.Level
	Helpers *sandbox.HelperPool
	DataDir string // never shown to a task; it holds the four below
	Caches  workspace.Caches
	Secrets secret.Store
	Written *workspace.Written
	Scratch string // for private copies; emptied at the start
	// Lease, if set, kills the executions when it passes.
	Lease *sandbox.Deadline
	// SessionTimeout is how long a session lasts with no command. Zero is [DefaultSessionTimeout].
	SessionTimeout time.Duration
	MaxSessions    int // zero is the default

	// These are for projects that come as snapshots.
	Server  Server
	Env     wire.Env // this machine's own forwarded variables
	Ceiling wire.Ceiling
	// RemoteOnly refuses all other projects: a server must not name a folder of this machine.
	RemoteOnly bool
}

// A Machine is safe for concurrent use.
type Machine struct {
	Config Config // it must not be changed

	projects   *lru.Cache[string, *project]  // by source, at its root
	roots      *lru.Cache[string, foundRoot] // by source
	loading    singleflight.Group
	checkouts  workspace.Checkouts
	homes      workspace.Homes
	growth     growth
	shedding   sync.Mutex // held while room is made on a full disk
	readers    keyedLocks
	overlaps   overlaps
	readings   *semaphore.Weighted
	registries egress.Registries
	sentries   files.Sentries
	sessions   sessions
}

// New returns a machine, which must be closed. No other may be using the same scratch folder.
func New(config Config) (*Machine, error) {
	if err := files.RemoveAll(config.Scratch); err != nil {
		return nil, err
	}
	roots, err := lru.New[string, foundRoot](maxFolders)
	if err != nil {
		return nil, err
	}
	projects, err := lru.NewWithEvict(maxProjects, func(_ string, p *project) { go p.git.Close() })
	m := &Machine{
		Config: config, projects: projects, roots: roots, readings: semaphore.NewWeighted(maxReadings), checkouts: workspace.Checkouts{Dir: filepath.Join(config.Scratch, "checkouts")},
		homes:      workspace.Homes{Caches: config.Caches},
		registries: egress.Registries{Written: config.Written.Holds},
	}
	m.sessions.config, m.sessions.live = &m.Config, map[sessionKey]*session{}
	m.sweepTemps()
	return m, err
}
