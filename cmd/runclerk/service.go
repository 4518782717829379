package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/ops/node"
)

// serviceFlags are those of the commands that run a team's tasks as a service: serve and worker.
type serviceFlags struct {
	slots               int
	allow               []string
	metrics             string
	logFormat, logLevel string
}

func (f *serviceFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().IntVar(&f.slots, "slots", node.DefaultSlots(), "run at most `N` tasks at once, and 32 shell commands for each")
	cmd.Flags().StringSliceVar(&f.allow, "allow", nil, "let projects be granted `WHAT` of this machine: paths, ports, sockets, unconfined")
	cmd.Flags().StringVar(&f.metrics, "metrics-listen", "", "serve Prometheus metrics at /metrics on this `ADDR`, with no token")
	cmd.Flags().StringVar(&f.logFormat, "log-format", "text", "write messages to stderr as `text` or json")
	cmd.Flags().StringVar(&f.logLevel, "log-level", "info", "the least `LEVEL` to write: debug, info, warn or error")
}

// apply sets up logging, and puts the flags that were given over the settings of config.toml.
func (f *serviceFlags) apply(cmd *cobra.Command, config *node.Config) error {
	if err := f.setLogger(); err != nil {
		return err
	}
	config.MetricsListen = cmp.Or(f.metrics, config.MetricsListen)
	if cmd.Flags().Changed("slots") {
		config.Slots = f.slots
	}
	if config.Slots < 0 || config.Slots > node.MaxSlots {
		return fmt.Errorf("--slots must be from 0 to %d", node.MaxSlots)
	}
	return nil
}

func (f *serviceFlags) setLogger() error {
	var level slog.Level
	if level.UnmarshalText([]byte(f.logLevel)) != nil {
		return errors.New("--log-level must be debug, info, warn or error")
	}
	options := &slog.HandlerOptions{Level: level}
	switch f.logFormat {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, options)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, options)))
	default:
		return errors.New("--log-format must be text or json")
	}
	return nil
}
