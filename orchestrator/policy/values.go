package policy

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
)

// The types of runclerk.toml's values validate themselves as they are decoded, so that an error has a line number. Each
// is a struct, because the decoder does not call UnmarshalText for a string or number type.

// invalidValue returns an error that the decoder can find a line for. It does so by itself only for
// a string, and `timeout = 10` is a common mistake.
func invalidValue(value []byte, format string, args ...any) error {
	return unstable.NewParserError(value, format, args...)
}

type text struct{ value string }

func (t text) String() string { return t.value }

func (t text) MarshalText() ([]byte, error) { return []byte(t.value), nil }

func texts[T fmt.Stringer](list *[]T) (out []string) {
	if list != nil {
		for _, item := range *list {
			out = append(out, item.String())
		}
	}
	return out
}

type destination struct{ text }

func (d *destination) UnmarshalText(value []byte) error {
	d.value = string(value)
	if _, err := wire.ParseDestination(d.value); err != nil {
		return invalidValue(value, "%v", err)
	}
	return nil
}

type path struct{ text }

func (p *path) UnmarshalText(value []byte) error {
	p.value = string(value)
	switch {
	case p.value == "" || strings.ContainsAny(p.value, "\x00\n\r"):
		return invalidValue(value, "%q is not a path", p.value)
	case strings.HasPrefix(p.value, "$"), p.value[0] == '~' && p.value != "~" && !strings.HasPrefix(p.value, "~/"):
		return invalidValue(value, "%q is not expanded: write an absolute path, one under ~/, or one relative to the project", p.value)
	}
	return nil
}

type variable struct{ text }

var variableName = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (v *variable) UnmarshalText(value []byte) error {
	v.value = string(value)
	switch name := v.value; {
	case !variableName().MatchString(name):
		return invalidValue(value, "%q is not the name of a variable: give names only, such as \"RUST_LOG\"", name)
	case wire.SteersRunner(name):
		return invalidValue(value, "%s changes what just or mise trusts and runs, so it cannot be passed in: set it inside the task", name)
	}
	return nil
}

type gitAccess struct{ write bool }

func (g *gitAccess) UnmarshalText(value []byte) error {
	g.write = string(value) == "write"
	if !g.write && string(value) != "read" {
		return invalidValue(value, `git must be "read" or "write"`)
	}
	return nil
}

func (g gitAccess) MarshalText() ([]byte, error) {
	if g.write {
		return []byte("write"), nil
	}
	return []byte("read"), nil
}

type sandboxSwitch struct{ off bool }

func (s sandboxSwitch) MarshalText() ([]byte, error) {
	if s.off {
		return []byte("off"), nil
	}
	return []byte("on"), nil
}

func (s *sandboxSwitch) UnmarshalText(value []byte) error {
	s.off = string(value) == "off"
	if !s.off && string(value) != "on" {
		return invalidValue(value, `sandbox must be "on" or "off"; a weaker level for the whole machine is set in runclerk's own config.toml`)
	}
	return nil
}

// A Duration is a TOML value such as "90s".
type Duration struct{ time.Duration }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(value []byte) (err error) {
	d.Duration, err = time.ParseDuration(string(value))
	if err != nil || d.Duration < time.Millisecond {
		return invalidValue(value, `%q is not a length of time: write one such as "90s", "10m" or "2h"`, value)
	}
	return nil
}

// A Size is a TOML value such as "4GiB".
type Size struct{ Bytes int64 }

// MarshalText implements [encoding.TextMarshaler].
func (s Size) MarshalText() ([]byte, error) { return fmt.Append(nil, s.Bytes), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Size) UnmarshalText(value []byte) error {
	n, err := humanize.ParseBytes(string(value))
	// The parser drops commas, which would read 1,5GiB as 15GiB.
	if err != nil || n < 1000 || n > math.MaxInt64 || strings.Contains(string(value), ",") {
		return invalidValue(value, `%q is not a size of at least 1KB: write one such as "512MiB" or "1.5GiB"`, value)
	}
	s.Bytes = int64(n)
	return nil
}
