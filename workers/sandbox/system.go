package sandbox

// SystemFolders returns what every view shows read-only, where the host has it.
// /run and most of /var and /sys are absent: they hold sockets, state and facts about the machine.
func SystemFolders() []string {
	return []string{
		"/bin", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/sbin", "/usr",
		"/gnu/store", "/nix/store", "/nix/var/nix/profiles", "/run/current-system", "/snap",
		"/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/fs/cgroup",
		"/sys/kernel/mm/transparent_hugepage",
		"/var/cache/fontconfig", "/var/lib/ca-certificates",
	}
}
