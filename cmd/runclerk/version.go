package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// version is set by the linker in a release build.
var version string

// thisBuild is called at the start, since the file may be replaced while the process runs.
func thisBuild() (executable string, build wire.Build) {
	build = wire.Build{Version: version, Protocol: wire.Protocol}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		build.Version = cmp.Or(version, info.Main.Version)
	}
	build.Version = cmp.Or(build.Version, "devel")
	executable, err := os.Executable()
	if err != nil {
		return os.Args[0], build
	}
	if info, err := os.Stat(executable); err == nil {
		build.Time = info.ModTime()
	}
	return executable, build
}

func (a *app) version() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  takes(0, 0),
		Run: func(*cobra.Command, []string) {
			fmt.Printf("runclerk %s (log format %d, %s, %s/%s)\n", a.build.Version, events.Format, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
