package misefile

import (
	"maps"
	"slices"
	"strings"
)

// These are the keys that mise 2026.9.15 has in the tables where a key can bring in a file or a task. We follow those
// that do. Before adding a newer key, find out whether it can.
var (
	configKeys = strings.Fields(`_ alias bootstrap daemon_groups daemon_providers daemons daemons_settings deps doctor dotenv
		dotfiles env env_file env_path experimental_monorepo_root history hooks min_version monorepo monorepo_root oci plugins
		redactions settings shell_alias task_config task_templates tasks tool_alias tool_config tools vars watch_files wrappers $schema`)
	taskConfigKeys = strings.Fields(`cache cascade dir excludes global_env global_inputs global_pass_through_env includes
		input_groups rust_cache shell`)
	monorepoKeys = strings.Fields(`config_roots lockfile projects task_defaults`)
	taskKeys     = strings.Fields(`alias aliases allow_env allow_net allow_read allow_write args cache confirm daemons deny_all
		deny_env deny_net deny_read deny_write depends depends_post description dir env extends file global hide interactive output
		outputs pass_through_env quiet raw raw_args run run_windows rust_cache shell silent sources timeout tools usage vars
		wait_for watch`)
	// referenceKeys are those of an item of depends, or of a step of run.
	referenceKeys     = strings.Fields(`args env optional task tasks`)
	directivePathKeys = strings.Fields(`path paths value values`)
	directiveKeys     = append(strings.Fields(`expand redact required tools`), directivePathKeys...)
)

// unknownKeys returns the table's keys that are not known and that could name a file or a task,
// each after the prefix.
func unknownKeys(prefix string, value any, known []string) (unknown []string) {
	t := asTable(value)
	for _, key := range slices.Sorted(maps.Keys(t)) {
		if !slices.Contains(known, key) && couldName(t[key]) {
			unknown = append(unknown, prefix+key)
		}
	}
	return unknown
}

// Ignores reports whether mise warned that it does not know a key, in the file whose path ends as given.
func Ignores(warnings, path, key string) bool {
	for line := range strings.Lines(warnings) {
		// mise writes "monorepo.?.name" for a key in an optional table.
		if strings.Contains(line, " unknown field in ") && strings.HasSuffix(strings.ReplaceAll(line, ".?.", "."), path+": "+key+"\n") {
			return true
		}
	}
	return false
}

// couldName is false for a switch or a number.
func couldName(value any) bool {
	switch value.(type) {
	case string, []any, table:
		return true
	}
	return false
}
