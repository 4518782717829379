package sandbox

import (
	"context"
	"fmt"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

// Check runs a complete trial task, since creating a namespace can succeed where using it fails.
// Its error has the code [wire.NoSandbox], and says why the level cannot start and what to do.
func (p *HelperPool) Check(ctx context.Context, level events.Level) error {
	var output strings.Builder
	trial := Command{Argv: []string{"/bin/sh", "-c", ": >/dev/null"}, Dir: "/", Stdout: &output, Stderr: &output}
	result, err := p.Run(ctx, View{Level: level}, trial)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case wire.Is(err, wire.NoSandbox):
		return err
	case err != nil:
		return wire.Errorf(wire.NoSandbox, "a trial task cannot start at sandbox level %q: %v", level, err)
	case result.ExitCode != 0:
		return wire.Errorf(wire.NoSandbox, "a trial task at sandbox level %q exited with code %d: %s",
			level, result.ExitCode, strings.TrimSpace(output.String()))
	}
	return nil
}

// AppArmorProfile returns the profile that lets executable use user namespaces on Ubuntu 24.04 and
// later. It belongs in /etc/apparmor.d/runclerk, and `apparmor_parser -r` loads it.
func AppArmorProfile(executable string) string {
	var literal strings.Builder
	for _, b := range []byte(executable) {
		switch {
		case b < ' ' || b == '"':
			fmt.Fprintf(&literal, `\%03o`, b)
		case strings.IndexByte(`\*?[]{}^`, b) >= 0:
			literal.Write([]byte{'\\', b})
		default:
			literal.WriteByte(b)
		}
	}
	return `abi <abi/4.0>,
include <tunables/global>

profile runclerk "` + literal.String() + `" flags=(unconfined) {
  userns,

  include if exists <local/runclerk>
}
`
}
