package sandbox

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
)

// equal compares two views. It is fast if their pins share content, as pins from a cache do.
func (v *View) equal(other *View) bool {
	return v.Level == other.Level && v.Owner == other.Owner && v.Limits == other.Limits && v.Guard.equal(other.Guard) &&
		slices.Equal(v.Mounts, other.Mounts) && slices.Equal(v.Links, other.Links) && slices.Equal(v.Hide, other.Hide) &&
		slices.Equal(v.Sockets, other.Sockets) && slices.Equal(v.Ports, other.Ports) &&
		slices.EqualFunc(v.Pins, other.Pins, func(a, b Pin) bool {
			return a.Path == b.Path && a.Executable == b.Executable && bytes.Equal(a.Content, b.Content)
		})
}

func (v View) clone() *View {
	v.Mounts, v.Pins, v.Links = slices.Clone(v.Mounts), slices.Clone(v.Pins), slices.Clone(v.Links)
	v.Hide, v.Sockets, v.Ports = slices.Clone(v.Hide), slices.Clone(v.Sockets), slices.Clone(v.Ports)
	v.Guard = v.Guard.clone()
	return &v
}

func (v *View) validate() error {
	if v.Level != events.SandboxFull && v.Level != events.SandboxLandlock && v.Level != events.SandboxOff {
		return fmt.Errorf("unknown sandbox level %q", v.Level)
	}
	paths := slices.Concat(v.Hide, v.Sockets)
	for _, m := range v.Mounts {
		paths = append(paths, m.Path, m.source())
	}
	for _, pin := range v.Pins {
		paths = append(paths, pin.Path)
	}
	for _, link := range v.Links {
		paths = append(paths, link.Path)
	}
	for _, path := range paths {
		if !filepath.IsAbs(path) || filepath.Clean(path) != path || path == "/" {
			return fmt.Errorf("the sandbox cannot use %q: a path must be absolute, clean and below /", path)
		}
	}
	return nil
}

func (c *Command) validate() error {
	if len(c.Argv) == 0 || !filepath.IsAbs(c.Argv[0]) {
		return fmt.Errorf("cannot run %q: the program must be an absolute path", c.Argv)
	}
	return nil
}

func (m Mount) source() string { return cmp.Or(m.Source, m.Path) }

// overrideEnv returns env with the added variables in place of any of the same name.
func overrideEnv(env []string, added ...string) []string {
	out := slices.Clone(env)
	for _, variable := range added {
		prefix := variable[:strings.IndexByte(variable, '=')+1]
		out = slices.DeleteFunc(out, func(old string) bool { return prefix != "" && strings.HasPrefix(old, prefix) })
		out = append(out, variable)
	}
	return out
}
