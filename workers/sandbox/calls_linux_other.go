//go:build linux && !amd64

package sandbox

func olderFileCalls() map[uint32]fileCall { return nil }
