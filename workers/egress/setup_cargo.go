package egress

import (
	"strings"

	"github.com/pelletier/go-toml/v2"
)

type cargoRegistry struct {
	Index string `toml:"index,omitempty"`
}

// A cargoSource is a place for crates, which may stand in for another.
type cargoSource struct {
	ReplaceWith   string `toml:"replace-with,omitempty"`
	Registry      string `toml:"registry,omitempty"`
	LocalRegistry string `toml:"local-registry,omitempty"`
	Directory     string `toml:"directory,omitempty"`
	Git           string `toml:"git,omitempty"`
	Branch        string `toml:"branch,omitempty"`
	Tag           string `toml:"tag,omitempty"`
	Rev           string `toml:"rev,omitempty"`
}

func cleanCargoConfig(q *query, text string) (string, error) {
	var config struct {
		Registry struct {
			Default string `toml:"default,omitempty"`
		} `toml:"registry,omitempty"`
		Registries map[string]cargoRegistry `toml:"registries,omitempty"`
		Source     map[string]cargoSource   `toml:"source,omitempty"`
	}
	if err := toml.Unmarshal([]byte(text), &config); err != nil {
		return "", err
	}
	for name, registry := range config.Registries {
		config.Registries[name] = cargoRegistry{cleanCargoIndex(q, registry.Index)}
	}
	for name, source := range config.Source {
		source.Registry = cleanCargoIndex(q, source.Registry)
		source.Git = userinfo().ReplaceAllString(source.Git, "://") // It is no registry, so its host is not granted.
		config.Source[name] = source
	}
	return tomlText(config)
}

func cleanCargoIndex(q *query, index string) string {
	if address, sparse := strings.CutPrefix(index, "sparse+"); sparse {
		if u := q.allow(address); u != nil {
			q.probeAt(*u, cargoConfig)
		}
	}
	return cleanURLs(q, index)
}
