package main

import (
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
)

// logFlags are those of the commands that run as services.
type logFlags struct{ format, level string }

func (f *logFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.format, "log-format", "text", "write messages to stderr as `text` or json")
	cmd.Flags().StringVar(&f.level, "log-level", "info", "the least `LEVEL` to write: debug, info, warn or error")
}

func (f *logFlags) apply() error {
	var level slog.Level
	if level.UnmarshalText([]byte(f.level)) != nil {
		return errors.New("--log-level must be debug, info, warn or error")
	}
	switch options := (&slog.HandlerOptions{Level: level}); f.format {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, options)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, options)))
	default:
		return errors.New("--log-format must be text or json")
	}
	return nil
}
