package egress

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
)

// tools are the package managers whose default registries the registries grant covers, besides
// those of the user's [Setup]. Each is asked for them, so that runclerk knows no registry by name.
var tools = []struct {
	program string
	ask     func(context.Context, *query) error
}{{"go", askGo}, {"npm", askNpm}, {"cargo", askCargo}, {"python3", askPip}}

func askGo(ctx context.Context, q *query) error {
	settings := []string{"GOTOOLCHAIN=local"}
	// go would create a missing config folder for its telemetry. Runners look there too, so the
	// project's config would seem to change just as a task starts.
	if _, err := os.Stat(q.configFolder()); err != nil {
		settings = append(settings, "XDG_CONFIG_HOME="+os.DevNull)
	}
	out, err := q.run(ctx, settings, "env", "-json", "GOENV", "GOPROXY", "GOSUMDB")
	if err != nil {
		return err
	}
	var env map[string]string
	if err := json.Unmarshal(out, &env); err != nil {
		return err
	}
	q.dependsOn(env["GOENV"])
	cleanGoProxy(q, env["GOPROXY"])
	cleanGoSumDB(q, env["GOSUMDB"])
	return nil
}

// npmSetting matches a line of `npm config list --long`, which comments out what is overridden.
var npmSetting = lazy.Regexp(`(?m)^((?:@[^\s:=]+:)?registry|userconfig|globalconfig) = "([^"]*)"`)

func askNpm(ctx context.Context, q *query) error {
	q.dependsOn("$HOME/.npmrc")
	out, err := q.run(ctx, nil, "config", "list", "--long", "--no-update-notifier", "--logs-max=0")
	if err != nil {
		return err
	}
	for _, match := range npmSetting().FindAllStringSubmatch(string(out), -1) {
		key, value := match[1], match[2]
		if strings.HasSuffix(key, "config") {
			q.dependsOn(value)
		} else {
			q.allow(value)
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
    "URLs": urls + ["https://" + i.file_storage_domain for i in known if i.simple_url in [u.rstrip("/") for u in urls]],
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
	var pip struct{ URLs, Config []string }
	if err := json.Unmarshal(out, &pip); err != nil {
		return err
	}
	q.dependsOn(append(pip.Config, "$PIP_CONFIG_FILE")...)
	for _, address := range pip.URLs {
		q.allow(address)
	}
	return nil
}

// askCargo learns cargo's built-in index, which it prints nowhere, by giving it a proxy
// that notes where it wants to go and lets nothing through.
func askCargo(ctx context.Context, q *query) error {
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
		cleanCargoIndex(q, "sparse+https://"+host+"/")
		return nil
	default:
		return fmt.Errorf("cargo asked for no registry: %w", err)
	}
}
