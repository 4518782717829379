package events

import (
	"path"
	"strings"
)

// An Origin says which repository a working tree is a checkout of, in the same way for each form of
// its remote's URL. It holds no credentials. Host and Path are empty if there is no remote.
type Origin struct {
	Host   string `json:"host,omitempty"`
	Path   string `json:"path,omitempty"`
	Folder string `json:"folder,omitempty"` // of the project in the repository, if that is not the top
}

// Matches reports whether two origins mean one project. People reach a host under several names,
// such as ssh.example.com and the ssh aliases work or example.com-work, so those all match.
func (o Origin) Matches(other Origin) bool {
	aliasOf := func(alias, host string) bool {
		return !strings.Contains(alias, ".") || strings.HasSuffix(alias, "."+host) || strings.HasPrefix(alias, host+"-")
	}
	return o.Path == other.Path && o.Folder == other.Folder && (o.Host == other.Host || aliasOf(o.Host, other.Host) || aliasOf(other.Host, o.Host))
}

func (o Origin) String() string {
	text := path.Join(o.Host, o.Path)
	if text == "" {
		text = "a folder with no git remote"
	}
	if o.Folder != "" {
		text += " (in " + o.Folder + ")"
	}
	return text
}

// Named records which repository a project's name on a team server belongs to: the first that was
// trusted, pushed or run under it. The subject is the project.
type Named struct {
	Origin Origin `json:"origin"`
}

// Type implements [Data].
func (*Named) Type() Type { return TypeNamed }
