package gitconfig

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
)

// lentKeys are the settings that decide what git writes or shows, by section. A section that ends
// in ".*" has a subsection, as in filter.lfs.clean. The name "*" stands for any.
//
// A key that is not listed is not lent, since it may hold a credential. That includes the keys for signing, for editors
// and pagers, and for reaching a remote.
var lentKeys = map[string]string{
	"user":      "name email useconfigonly",
	"author":    "name email",
	"committer": "name email",
	"core": `abbrev autocrlf bigfilethreshold checkroundtripencoding checkstat commentchar commentstring compression eol filemode
		ignorecase logallrefupdates precomposeunicode protecthfs protectntfs quotepath safecrlf sharedrepository symlinks trustctime whitespace`,
	"init":     "defaultbranch defaultobjectformat defaultrefformat",
	"safe":     "barerepository directory",
	"filter.*": "clean process required smudge",
	"lfs":      "concurrenttransfers fetchexclude fetchinclude setlockablereadonly skipdownloaderrors",

	"add":       "ignoreerrors",
	"am":        "keepcr messageid threeway",
	"apply":     "ignorewhitespace whitespace",
	"branch":    "autosetupmerge autosetuprebase sort",
	"checkout":  "defaultremote guess",
	"clean":     "requireforce",
	"clone":     "defaultremotename",
	"commit":    "cleanup status verbose",
	"feature":   "experimental manyfiles",
	"fetch":     "all fsckobjects prune prunetags recursesubmodules",
	"index":     "skiphash version",
	"merge":     "autostash branchdesc conflictstyle default directoryrenames ff log renamelimit renames renormalize stat suppressdest",
	"merge.*":   "driver name recursive",
	"notes":     "displayref mergestrategy rewritemode rewriteref",
	"protocol":  "allow version",
	"pull":      "autostash ff rebase twohead",
	"push":      "autosetupremote default followtags recursesubmodules useforceifincludes",
	"rebase":    "abbreviatecommands autosquash autostash backend forkpoint missingcommitscheck rebasemerges stat updaterefs",
	"rerere":    "autoupdate enabled",
	"submodule": "recurse",
	"tag":       "sort",
	"tar":       "umask",
	"trailer":   "ifexists ifmissing separators where",
	"transfer":  "fsckobjects",
	"worktree":  "guessremote userelativepaths",

	"protocol.*": "allow",

	"advice":  "*",
	"blame":   "blankboundary coloring date markignoredlines markunblamablelines showemail showroot",
	"color":   "*",
	"color.*": "*",
	"column":  "branch status tag ui",
	"diff": `algorithm colormoved colormovedws context dirstat dstprefix ignoresubmodules indentheuristic interhunkcontext
		mnemonicprefix noprefix relative renamelimit renames srcprefix submodule suppressblankempty wordregex wserrorhighlight`,
	"diff.*":      "algorithm binary textconv wordregex xfuncname",
	"format":      "coverletter from numbered pretty signature signoff subjectprefix suffix",
	"grep":        "column extendedregexp fullname linenumber patterntype",
	"i18n":        "commitencoding logoutputencoding",
	"log":         "abbrevcommit date decorate diffmerges excludedecoration follow mailmap showroot",
	"pretty":      "*",
	"stash":       "showincludeuntracked showpatch showstat",
	"status":      "aheadbehind branch relativepaths renames short showstash showuntrackedfiles submodulesummary",
	"versionsort": "suffix",
}

// projectPathKeys name a file or a folder. They are lent if it lies in the project, where a task finds it too.
var projectPathKeys = []string{"core.hookspath", "blame.ignorerevsfile", "diff.orderfile"}

var (
	// urlWithLogin finds a name or a token before a URL's host.
	urlWithLogin = lazy.Regexp(`://[^/\s]*@`)
	// gitOnlyAlias matches an alias for a git command, as against a shell line or one with settings of its own.
	gitOnlyAlias = lazy.Regexp(`^[a-z]`)
)

// withoutLogin removes the login from the target of a URL rewrite. Dropping the whole rewrite would make git send a
// public host the requests meant for a private one.
func (e entry) withoutLogin() entry {
	if strings.HasPrefix(e.key, "url.") {
		e.key = urlWithLogin().ReplaceAllString(e.key, "://")
	}
	return e
}

// lent reports whether a task may have the setting.
func (e entry) lent() bool {
	section, subsection, name := e.parts()
	switch {
	case urlWithLogin().MatchString(e.key + " " + e.value):
		return false
	case slices.Contains(projectPathKeys, e.key):
		return filepath.IsLocal(e.value) && !strings.HasPrefix(e.value, "~")
	case section == "alias":
		return gitOnlyAlias().MatchString(e.value)
	case section == "url":
		// A task has no ssh keys, so a rewrite to ssh would only break what works over HTTPS.
		base, err := url.Parse(subsection)
		return name == "insteadof" && err == nil && (base.Scheme == "https" || base.Scheme == "http") && base.RawQuery == ""
	case subsection != "":
		section += ".*"
	}
	return lentKeys[section] == "*" || slices.Contains(strings.Fields(lentKeys[section]), name)
}
