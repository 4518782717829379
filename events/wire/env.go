package wire

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Env holds environment variables by name.
type Env map[string]string

// forwarded names the caller's variables that are sent with every local command, so that the daemon's own environment
// has no effect. They tell the worker where things are and how the machine reaches the network. The worker chooses
// which of them a task sees.
var forwarded = []string{
	"PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ",
	"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME",
	"TASK_MCP_MODE", "TASK_MCP_JUSTFILE", "TASK_MCP_ALLOWED_DIRS",
	"GOROOT", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "CARGO_HOME", "PYENV_ROOT", "NVM_DIR", "JAVA_HOME",
	"RUSTUP_AUTO_INSTALL", "PYENV_VERSION", "VIRTUAL_ENV", "VOLTA_HOME", "UV_PYTHON_INSTALL_DIR",
	"GOENV", "GOPROXY", "GOSUMDB", "GONOSUMDB", "GONOPROXY", "GOPRIVATE", "GOTOOLCHAIN",
	"npm_config_registry", "NPM_CONFIG_REGISTRY", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL",
	"npm_config_userconfig", "NPM_CONFIG_USERCONFIG", "PIP_CONFIG_FILE", "PIP_NO_INDEX", "PIP_FIND_LINKS",
	"npm_config_globalconfig", "NPM_CONFIG_GLOBALCONFIG", "npm_config_prefix", "NPM_CONFIG_PREFIX",
	"pnpm_config_registry", "PNPM_CONFIG_REGISTRY", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "BUN_CONFIG_REGISTRY",
	"UV_CONFIG_FILE", "UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL",
	"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_LFS_SKIP_SMUDGE",
	"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
	"PIP_CERT", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO",
}

// Forwarded returns the variables that are sent with every local command, and the extra ones named.
func Forwarded(lookup func(string) (string, bool), extra ...string) Env {
	env := Env{}
	for _, name := range slices.Concat(forwarded, runnerVariables, extra) {
		if value, ok := lookup(name); ok {
			env[name] = value
		}
	}
	return env
}

// List returns the variables as sorted NAME=value strings.
func (e Env) List() []string {
	list := make([]string, 0, len(e))
	for _, name := range slices.Sorted(maps.Keys(e)) {
		list = append(list, name+"="+e[name])
	}
	return list
}

// Expand returns a path with a leading ~ replaced by the home.
func (e Env) Expand(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(e["HOME"], path[1:])
	}
	return path
}
