package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"time"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/orchestrator/datadir"
	"github.com/runclerk/runclerk/orchestrator/policy"
	"github.com/runclerk/runclerk/orchestrator/schedule"
	"github.com/runclerk/runclerk/workers/machine"
)

// A Config is the data directory's config.toml.
type Config struct {
	Slots           int             `toml:"slots"`
	Sandbox         events.Level    `toml:"sandbox"`
	IdleTimeout     policy.Duration `toml:"idle_timeout"`
	SessionTimeout  policy.Duration `toml:"session_timeout"`
	ApprovalTimeout policy.Duration `toml:"approval_timeout"`
	OutputBudget    policy.Size     `toml:"output_budget"`
	MetricsListen   string          `toml:"metrics_listen"`
	// These matter on a team server.
	SnapshotRetention policy.Duration `toml:"snapshot_retention"`
	SnapshotQuota     policy.Size     `toml:"snapshot_quota"`
	MaxWaiting        int             `toml:"max_waiting"`
	RequestsPerSecond int             `toml:"requests_per_second"`
}

// MaxSlots is the most executions that one worker may run at once.
const MaxSlots = 1024

// DefaultSlots returns how many executions a worker runs at once, unless it is told.
func DefaultSlots() int { return max(8, runtime.NumCPU()) }

// ReadConfig returns the settings of a data directory, with a default for each that is not set.
func ReadConfig(dir datadir.Dir) (Config, error) {
	c := Config{
		Slots: DefaultSlots(), Sandbox: events.SandboxFull,
		IdleTimeout: policy.Duration{Duration: 30 * time.Minute}, ApprovalTimeout: policy.Duration{Duration: time.Hour},
		SessionTimeout: policy.Duration{Duration: machine.DefaultSessionTimeout},
		OutputBudget:   policy.Size{Bytes: 10 << 30}, SnapshotRetention: policy.Duration{Duration: 7 * 24 * time.Hour},
		SnapshotQuota: policy.Size{Bytes: 10 << 30}, MaxWaiting: schedule.MaxWaiting, RequestsPerSecond: 2000,
	}
	path := dir.Path(datadir.Config)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return c, err
	}
	switch err := policy.DecodeTOML(path, content, &c); {
	case err != nil:
		return c, err
	case c.Sandbox != events.SandboxFull && c.Sandbox != events.SandboxLandlock && c.Sandbox != events.SandboxOff:
		return c, fmt.Errorf(`%s: sandbox must be "full", "landlock" or "off"`, path)
	case c.MaxWaiting < 1 || c.RequestsPerSecond < 1:
		return c, fmt.Errorf("%s: max_waiting and requests_per_second must be at least 1", path)
	case c.SessionTimeout.Duration <= 0:
		return c, fmt.Errorf(`%s: session_timeout must be a time above zero, such as "1h"`, path)
	case c.Slots < 1 || c.Slots > MaxSlots:
		return c, fmt.Errorf("%s: slots must be from 1 to %d", path, MaxSlots)
	}
	return c, nil
}
