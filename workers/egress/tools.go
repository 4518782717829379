package egress

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// tools are the package managers that the registries grant covers. Each is asked for its own
// defaults, so that runclerk knows no registry by name.
var tools = []struct {
	program string
	ask     func(context.Context, *query) error
}{{"go", askGo}, {"npm", askNpm}, {"cargo", askCargo}, {"python3", askPip}}

// largeModule is a file that a Go proxy would redirect for, if it keeps large ones elsewhere.
const largeModule = "golang.org/toolchain/@v/v0.0.1-go1.21.0.linux-amd64.zip"

var goProxyEntry = regexp.MustCompile(`[^,|]+`)

func askGo(ctx context.Context, q *query) error {
	out, err := q.run(ctx, []string{"GOTOOLCHAIN=local"}, "env", "-json", "GOENV", "GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB")
	if err != nil {
		return err
	}
	var env map[string]string
	if err := json.Unmarshal(out, &env); err != nil {
		return err
	}
	q.dependsOn(env["GOENV"])
	q.set("GOPROXY", goProxyEntry.ReplaceAllStringFunc(env["GOPROXY"], func(entry string) string {
		entry = strings.TrimSpace(entry)
		if entry == "direct" || entry == "off" || strings.HasPrefix(entry, "file:") {
			return entry
		}
		u := q.allow(withScheme(entry))
		if u == nil {
			return ""
		}
		q.probeAt(*u, largeModule)
		return u.String()
	}))
	// GOSUMDB is "off", or NAME[+KEY] [URL].
	key, address, hasURL := strings.Cut(env["GOSUMDB"], " ")
	if name, _, _ := strings.Cut(key, "+"); hasURL {
		q.set("GOSUMDB", append([]string{key}, q.allowAll([]string{withScheme(address)})...)...)
	} else if q.set("GOSUMDB", key); name != "off" {
		q.allow(withScheme(name))
	}
	for _, name := range []string{"GOPRIVATE", "GONOPROXY", "GONOSUMDB"} {
		q.set(name, env[name])
	}
	return nil
}

func withScheme(address string) string {
	if strings.Contains(address, "://") {
		return address
	}
	return "https://" + address
}

// npmSetting matches a line of `npm config list --long`, which comments out what is overridden.
var npmSetting = regexp.MustCompile(`(?m)^((?:@[^\s:=]+:)?registry|userconfig|globalconfig) = "([^"]*)"`)

func askNpm(ctx context.Context, q *query) error {
	q.dependsOn("$HOME/.npmrc")
	out, err := q.run(ctx, nil, "config", "list", "--long", "--no-update-notifier", "--logs-max=0")
	if err != nil {
		return err
	}
	for _, match := range npmSetting.FindAllStringSubmatch(string(out), -1) {
		key, value := match[1], match[2]
		if strings.HasSuffix(key, "config") {
			q.dependsOn(value)
			continue
		}
		// A variable outranks the project's .npmrc, so npm's own default is not repeated in one.
		if u := q.allow(value); u != nil && (key != "registry" || strings.Contains(string(out), "\n; registry = ")) {
			q.set("npm_config_"+key, u.String())
		}
	}
	return nil
}

// pipScript prints pip's settings. pip's commands show neither its effective extra indexes nor
// the host that its default index keeps files on.
const pipScript = `
import json
from pip._internal.commands import create_command
from pip._internal.configuration import get_configuration_files
from pip._internal.models import index
options, _ = create_command("install").parse_args([])
urls = [options.index_url] + options.extra_index_urls
known = [i for i in vars(index).values() if isinstance(i, index.PackageIndex)]
print(json.dumps({
    "Index": options.index_url,
    "Extra": options.extra_index_urls,
    "Files": ["https://" + i.file_storage_domain for i in known if i.simple_url in [u.rstrip("/") for u in urls]],
    "Config": sum(get_configuration_files().values(), []),
}))
`

func askPip(ctx context.Context, q *query) error {
	out, err := q.run(ctx, nil, "-c", pipScript)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && strings.Contains(string(exit.Stderr), "No module named 'pip'") {
		return nil
	}
	if err != nil {
		return err
	}
	var pip struct {
		Index                string
		Extra, Files, Config []string
	}
	if err := json.Unmarshal(out, &pip); err != nil {
		return err
	}
	q.dependsOn(append(pip.Config, "$PIP_CONFIG_FILE")...)
	q.set("PIP_INDEX_URL", q.allowAll([]string{pip.Index})...)
	q.set("PIP_EXTRA_INDEX_URL", q.allowAll(pip.Extra)...)
	q.allowAll(pip.Files)
	return nil
}

func askCargo(ctx context.Context, q *query) error {
	return errors.Join(readCargoConfig(q), askCargoDefault(ctx, q))
}

// readCargoConfig reads the user's file, since stable cargo has no command that prints its config.
func readCargoConfig(q *query) error {
	home := cmp.Or(q.env["CARGO_HOME"], filepath.Join(q.env["HOME"], ".cargo"))
	content, _, err := q.watch.Read(filepath.Join(home, "config")) // The older name wins.
	if errors.Is(err, fs.ErrNotExist) {
		content, _, err = q.watch.Read(filepath.Join(home, "config.toml"))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var config struct {
		Registries map[string]struct{ Index string }
		Source     map[string]struct{ Registry string }
	}
	if err := errors.Join(err, toml.Unmarshal(bytes.TrimPrefix(content, []byte("\ufeff")), &config)); err != nil {
		return err
	}
	for name, registry := range config.Registries {
		q.set("CARGO_REGISTRIES_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"_INDEX", allowCargoIndex(q, registry.Index))
	}
	for _, source := range config.Source {
		allowCargoIndex(q, source.Registry)
	}
	return nil
}

func allowCargoIndex(q *query, index string) string {
	address, sparse := strings.CutPrefix(index, "sparse+")
	u := q.allow(address)
	switch {
	case u == nil:
		return ""
	case !sparse:
		return u.String()
	}
	q.probeAt(*u, cargoConfig)
	return "sparse+" + u.String()
}

// askCargoDefault learns cargo's built-in index, which it prints nowhere, by giving it a proxy
// that notes where it wants to go and lets nothing through.
func askCargoDefault(ctx context.Context, q *query) error {
	home, err := os.MkdirTemp("", "runclerk-cargo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	// Any user of the machine can reach the port, and must not be able to name a host for us.
	user := url.UserPassword("runclerk", rand.Text())
	wanted := make(chan string, 1)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") == basicAuth(user) {
			select {
			case wanted <- r.Host:
			default:
			}
		}
		w.WriteHeader(http.StatusForbidden)
	})}
	go server.Serve(l) //nolint:errcheck // It ends with Close.
	defer server.Close()
	proxy := &url.URL{Scheme: "http", User: user, Host: l.Addr().String()}
	_, err = q.run(ctx, []string{
		"CARGO_HOME=" + home, "CARGO_HTTP_PROXY=" + proxy.String(), "CARGO_NET_RETRY=0", "NO_PROXY=", "no_proxy=", "RUSTUP_AUTO_INSTALL=0",
	}, "install", "runclerk")
	select {
	case host := <-wanted:
		allowCargoIndex(q, "sparse+https://"+host+"/")
		return nil
	default:
		return fmt.Errorf("cargo asked for no registry: %w", err)
	}
}
