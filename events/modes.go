package events

import (
	"strconv"
	"strings"
)

// A Mode says what a file or a folder allows its group and others, in the form of a folder's
// permissions: a file of 0640 has 0750. The owner's bits are always set, so zero means unstated.
type Mode uint32

// UsualMode is what a task's umask gives.
const UsualMode Mode = 0o755

// Modes are the permissions of a snapshot's files and folders. They travel beside it, so that its
// digest is the same under every umask. A key is a path, escaped as in a Go string. One that ends in
// a slash stands for all below that folder, as far as no longer key does. The top folder is ".".
type Modes map[string]Mode

// MaxModesBytes bounds the [Modes.Size] of a tree that is sent.
const MaxModesBytes = 256 << 10

func modeKey(path string) string {
	quoted := strconv.Quote(path)
	return quoted[1 : len(quoted)-1]
}

// Set states the mode of a path.
func (m Modes) Set(path string, mode Mode) { m[modeKey(path)] = mode }

// Of returns the mode of a path, or zero.
func (m Modes) Of(path string) Mode {
	if len(m) == 0 {
		return 0
	}
	key := modeKey(path)
	mode, found := m[key]
	for end := len(key); !found && end > 0; {
		end = strings.LastIndexByte(key[:end], '/')
		mode, found = m[key[:end+1]]
	}
	if !found && path != "." {
		mode = m["./"]
	}
	if mode == 0 {
		return 0
	}
	return 0o700 | mode&0o077 // It comes from another machine.
}

// Size returns about how many bytes the modes take as JSON.
func (m Modes) Size() (size int) {
	for key := range m {
		size += len(key) + len(`"":493,`)
	}
	return size
}
