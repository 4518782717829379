package egress

import (
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/runclerk/runclerk/events/lazy"
)

var (
	pipSection      = lazy.Regexp(`^\[[\w:-]+\]`)
	pipIndexSetting = lazy.Regexp(`(?i)^(index[-_]url|extra[-_]index[-_]url|no[-_]index|find[-_]links|trusted[-_]host)[ \t]*[=:]`)
)

// cleanPipConf takes an INI file, in which a value goes on over the lines that are indented further than its first.
func cleanPipConf(q *query, text string) (string, error) {
	var kept strings.Builder
	var inSetting, keeping, hasIndex bool
	settingIndent := 0
	for line := range strings.Lines(text) {
		content := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		switch {
		case content == "" || content[0] == '#' || content[0] == ';':
		case inSetting && indent > settingIndent:
			if keeping {
				kept.WriteString("  " + cleanURLs(q, content) + "\n")
			}
		case content[0] == '[':
			inSetting = false
			kept.WriteString(pipSection().FindString(content) + "\n")
		default:
			inSetting, settingIndent, keeping = true, indent, pipIndexSetting().MatchString(content)
			if keeping {
				hasIndex = true
				kept.WriteString(cleanURLs(q, content) + "\n")
			}
		}
	}
	if !hasIndex {
		return "", nil
	}
	return kept.String(), nil
}

// uvIndexes are the settings that uv takes both at the top of its file and under [pip].
type uvIndexes struct {
	IndexURL      string   `toml:"index-url,omitempty"`
	ExtraIndexURL []string `toml:"extra-index-url,omitempty"`
	IndexStrategy string   `toml:"index-strategy,omitempty"`
	NoIndex       bool     `toml:"no-index,omitempty"`
}

func (u *uvIndexes) clean(q *query) {
	u.IndexURL = cleanURLs(q, u.IndexURL)
	for i, address := range u.ExtraIndexURL {
		u.ExtraIndexURL[i] = cleanURLs(q, address)
	}
}

func cleanUvConfig(q *query, text string) (string, error) {
	var config struct {
		uvIndexes
		Pip   uvIndexes `toml:"pip,omitempty"`
		Index []struct {
			Name     string `toml:"name,omitempty"`
			URL      string `toml:"url"`
			Format   string `toml:"format,omitempty"`
			Default  bool   `toml:"default,omitempty"`
			Explicit bool   `toml:"explicit,omitempty"`
		} `toml:"index,omitempty"`
	}
	if err := toml.Unmarshal([]byte(text), &config); err != nil {
		return "", err
	}
	config.clean(q)
	config.Pip.clean(q)
	for i, index := range config.Index {
		config.Index[i].URL = cleanURLs(q, index.URL)
	}
	return tomlText(config)
}
