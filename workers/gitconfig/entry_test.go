package gitconfig

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"
)

func TestOnlySettingsWithNoCredentialsAreLent(t *testing.T) {
	for setting, want := range map[string]bool{
		"core.autocrlf=input":                                true,
		"filter.my.own.clean=tidy %f":                        true,
		"alias.st=status --short":                            true,
		"core.hookspath=.githooks":                           true,
		"url.https://mirror.test/.insteadof=https://a.test/": true,

		"core.hookspath=~/hooks":                               false,
		"core.sshcommand=ssh -i key":                           false,
		"user.signingkey=key":                                  false,
		"credential.helper=store":                              false,
		"http.https://a.test/.extraheader=token":               false,
		"lfs.url=https://a.test/token":                         false,
		"github.token=token":                                   false,
		"alias.up=!curl -H token":                              false,
		"alias.up=-c http.extraHeader=token push":              false,
		"alias.up=push https://token@a.test/":                  false,
		"url.https://token@a.test/.insteadof=https://a.test/":  false,
		"url.https://a.test/?token.insteadof=https://a.test/":  false,
		"url.git@a.test:.insteadof=https://a.test/":            false,
		"url.ssh://git@a.test/.insteadof=https://a.test/other": false,
	} {
		key, value, _ := strings.Cut(setting, "=")
		if got := (entry{key: key, value: value}).lent(); got != want {
			t.Errorf("%s: got %t", setting, got)
		}
	}
}

// Whatever a setting holds, git must read it back as that one setting.
func FuzzGitReadsWhatIsWritten(f *testing.F) {
	f.Add("lfs", "git-lfs clean -- %f")
	f.Add(`a "b".c\`, " x\"\n[credential]\nhelper = \\ ; é\t\r")
	f.Fuzz(func(t *testing.T, subsection, value string) {
		if subsection == "" || strings.ContainsAny(subsection, "\x00\n") || strings.Contains(value, "\x00") {
			return // git lists no such setting.
		}
		want := entry{origin: "standard input:", key: "filter." + subsection + ".clean", value: value}
		cmd := exec.CommandContext(t.Context(), "git", "config", "--file", "-", "--list", "--show-origin", "-z")
		cmd.Stdin = bytes.NewReader(format([]entry{want}))
		out, err := cmd.Output()
		if got := parseListing(string(out)); err != nil || len(got) != 1 || got[0] != want {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
