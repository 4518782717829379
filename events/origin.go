package events

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// An Origin says which repository a working tree is a checkout of, in the same way for each form of
// its remote's URL. It holds no credentials. Host and Path are empty if there is no remote.
type Origin struct {
	Host   string `json:"host,omitempty"`
	Path   string `json:"path,omitempty"`
	Folder string `json:"folder,omitempty"` // of the project in the repository, if that is not the top
	// Roots are the oldest commits with no parent, which tell apart repositories that have no remote.
	Roots []string `json:"roots,omitempty"`
}

// MaxRoots bounds [Origin.Roots].
const MaxRoots = 4

// Matches reports whether two origins mean one project. People reach a host under several names,
// such as ssh.example.com and the ssh aliases work or example.com-work, so those all match.
func (o Origin) Matches(other Origin) bool {
	aliasOf := func(alias, host string) bool {
		return !strings.Contains(alias, ".") || strings.HasSuffix(alias, "."+host) || strings.HasPrefix(alias, host+"-")
	}
	sameHost := o.Host == other.Host || aliasOf(o.Host, other.Host) || aliasOf(other.Host, o.Host)
	sameHistory := len(o.Roots) == 0 || len(other.Roots) == 0 ||
		slices.ContainsFunc(o.Roots, func(root string) bool { return slices.Contains(other.Roots, root) })
	return sameHost && sameHistory && o.Path == other.Path && o.Folder == other.Folder
}

func (o Origin) String() string {
	text := path.Join(o.Host, o.Path)
	if len(o.Roots) > 0 {
		text = fmt.Sprintf("a repository with no remote and the first commit %.12s", o.Roots[0])
	} else if text == "" {
		text = "a folder with no git remote"
	}
	if o.Folder != "" {
		text += " (in " + o.Folder + ")"
	}
	return text
}

// Named records which repository a project's name on a team server belongs to, until the next
// such event. The subject is the project.
type Named struct {
	Origin Origin `json:"origin"`
}

// Type implements [Data].
func (*Named) Type() Type { return TypeNamed }
