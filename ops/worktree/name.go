package worktree

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
)

// Name returns a source with no snapshot, which says how a team server knows a local source's project.
func (t *Trees) Name(ctx context.Context, local wire.Source) (wire.Source, error) {
	p, err := t.locate(local)
	if err != nil {
		return local, err
	}
	name, err := p.name()
	return wire.Source{Project: name, Naming: p.naming(ctx, nil)}, err
}

var notInName = lazy.Regexp(`[^A-Za-z0-9._]+`)

// name is the configured one, or else that of the repository, followed by the project's folder in it.
func (p localTree) name() (string, error) {
	name := p.file.Project
	if name == "" {
		name = filepath.Base(p.Root)
		if p.Repo.Top != "" {
			name = filepath.Base(strings.TrimSuffix(p.Repo.Common, "/.git"))
			if remote := remoteURL(p.Repo.Common, originURL()); remote != "" {
				host, repo := splitURL(remote)
				name = path.Base(cmp.Or(repo, host))
			}
			name = strings.TrimSuffix(name, ".git") + strings.TrimPrefix(p.Root, p.Repo.Top)
		}
		name = strings.Trim(notInName().ReplaceAllString(name, "-"), "-._")
	}
	if err := wire.CheckProjectName(name); err != nil {
		return "", fmt.Errorf("%w: set project in %s", err, wire.PolicyFile)
	}
	return name, nil
}

// naming tells the server which repository the name came from, since acme/api and other/api are both named api. Finding
// a repository's root commits reads all of its history, so it uses knownRoots if there are any.
func (p localTree) naming(ctx context.Context, knownRoots []string) *wire.Naming {
	var origin events.Origin
	if p.Repo.Top != "" {
		origin = originOf(strings.TrimSuffix(p.Repo.Common, "/.git"), p.Repo.Common)
		origin.Folder = strings.TrimPrefix(strings.TrimPrefix(p.Root, p.Repo.Top), "/")
	}
	if p.Repo.Top != "" && origin.Host+origin.Path == "" {
		origin.Roots = knownRoots
		if len(knownRoots) == 0 {
			origin.Roots = p.roots(ctx)
		}
	}
	return &wire.Naming{Origin: origin, Chosen: p.file.Project != ""}
}

// roots returns the first commits of the repository, the oldest first. The reflog keeps one that was amended.
func (p localTree) roots(ctx context.Context) []string {
	out, _ := p.git(ctx, ".", "rev-list", "--max-parents=0", "--all", "--reflog") // If git fails, so does the scan.
	roots := strings.Fields(string(out))
	slices.Reverse(roots)
	return roots[:min(len(roots), events.MaxRoots)]
}

// maxClones bounds a chain of local clones, which may be a circle.
const maxClones = 8

// hostingParts are in only some of the URLs that Bitbucket and Azure DevOps give one repository.
var hostingParts = lazy.Regexp(`^(scm|v3)/|\b_git/`)

// originOf returns a repository's origin. For a clone of another working tree on this machine, it returns that tree's
// origin.
func originOf(top, gitDir string) events.Origin {
	for range maxClones {
		remote := cmp.Or(remoteURL(gitDir, originURL()), remoteURL(gitDir, anyURL()))
		if remote == "" {
			break
		}
		host, repo := splitURL(remote)
		if host == "" {
			if !filepath.IsAbs(repo) {
				repo = filepath.Join(top, repo)
			}
			top = strings.TrimSuffix(filepath.Clean(repo), "/.git")
			gitDir = top + "/.git"
			if info, err := os.Stat(gitDir); err == nil && info.IsDir() {
				continue
			}
		}
		repo = strings.TrimSuffix(strings.Trim(path.Clean(strings.ToLower(repo)), "/"), ".git")
		return events.Origin{Host: strings.ToLower(host), Path: hostingParts().ReplaceAllString(strings.TrimSuffix(repo, "/"), "")}
	}
	return events.Origin{}
}

var (
	originURL = lazy.Regexp(`(?m)^\s*\[remote "origin"\][^\[]*?^\s*url\s*=\s*(.*?)\s*$`)
	anyURL    = lazy.Regexp(`(?m)^\s*\[remote "[^\[]*?^\s*url\s*=\s*(.*?)\s*$`)
)

// remoteURL reads the file, since starting git would slow every command.
func remoteURL(gitDir string, pattern *regexp.Regexp) string {
	config, _ := os.ReadFile(filepath.Join(gitDir, "config")) // With none, there is no remote.
	if match := pattern.FindSubmatch(config); match != nil {
		return strings.Trim(string(match[1]), `"`)
	}
	return ""
}

// query matches a URL's query. It requires a key, so that it does not match a question mark in a password.
var query = lazy.Regexp(`\?\w+=[^/]*$`)

// splitURL returns the host and the path of any form of URL that git takes. It drops the user, the
// password, the port and the query, any of which may be a secret. A local path has no host.
func splitURL(remote string) (host, repo string) {
	if helper, address, found := strings.Cut(remote, "::"); found && !strings.ContainsAny(helper, ":/@[") {
		remote = address[strings.LastIndexByte(address, ' ')+1:] // Any words before the last are a command.
	}
	if _, rest, found := strings.Cut(remote, "://"); found {
		// A password that is not escaped can hold anything, so a URL parser would take part of it for the path.
		rest = query().ReplaceAllString(rest, "")
		rest, _, _ = strings.Cut(rest[strings.LastIndexByte(rest, '@')+1:], "?")
		host, repo, _ = strings.Cut(rest, "/")
		host, _, _ = strings.Cut(host, ":")
		if host == "" {
			repo = "/" + repo
		}
		return host, repo
	}
	before, _, found := strings.Cut(remote, ":")
	if !found || strings.Contains(before, "/") {
		return "", remote
	}
	remote = remote[strings.LastIndexByte(remote, '@')+1:]
	host, repo, found = strings.Cut(remote, ":")
	if !found {
		return "", remote
	}
	return host, repo
}
