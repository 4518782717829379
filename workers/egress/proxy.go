// Package egress is a sandbox's only way to the network: an HTTP proxy and port forwards that
// admit what an execution was granted, and record every destination that it asks for.
//
// It never looks inside TLS, never resolves a name that no grant covers, and never shows a task
// the credentials of an upstream proxy or a registry.
package egress

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/sandbox"
)

// Config says what one execution may reach.
type Config struct {
	Allow []string // entries as [wire.ParseDestination] reads them
	// PublicOnly lists the entries of Allow that, like a wildcard, reach only public addresses.
	PublicOnly []string
	Listen     []uint16 // the task's ports to open on the host's loopback
	Env        wire.Env // the variables that the caller sent, for the upstream proxy and registry settings
	// Project is the project's folder. No program or setting from inside it is used.
	Project string
	// Registries remembers what the caller's tools said, between executions. Nil asks them again.
	Registries *Registries
	// Forwards, if not nil, opens the ports in Allow and Listen, for this execution and others.
	Forwards *Forwards

	Resolver Resolver // nil is the system's
	Dialer   Dialer   // nil is the system's
}

// A Resolver finds a name's addresses, as a [net.Resolver] does.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// A Dialer connects to an address, as a [net.Dialer] does.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// A Proxy serves one execution. It implements [sandbox.Network], and is attached at most once.
type Proxy struct {
	config Config
	log    hostLog

	grants   func() error // sets allow and registry, once
	allow    []wire.Destination
	public   []wire.Destination // those of Config.PublicOnly, which are not in allow
	registry *settings          // nil without the registries grant

	// Attach sets these before it serves anything.
	ctx      context.Context // ends with the execution, and closes every socket
	password string          // empty on a private loopback
	inFlight inFlight

	// Most executions make no connection, so these are built on first use.
	upstream func() func(*url.URL) (*url.URL, error)
	relay    func() *httputil.ReverseProxy
}

// ownHosts keeps a task's requests to its own servers away from the proxy.
const ownHosts = "localhost,127.0.0.1,::1,0.0.0.0,.localhost"

// New returns the proxy for one execution. It does no work until it is attached.
func New(config Config) *Proxy {
	if config.Resolver == nil {
		config.Resolver = net.DefaultResolver
	}
	if config.Dialer == nil {
		config.Dialer = &net.Dialer{}
	}
	p := &Proxy{config: config}
	p.grants = sync.OnceValue(p.readGrants)
	p.upstream = sync.OnceValue(p.newUpstream)
	p.relay = sync.OnceValue(p.newRelay)
	return p
}

// Attach implements [sandbox.Network].
func (p *Proxy) Attach(lo sandbox.Loopback) (env []string, detach func(), err error) {
	if err := p.grants(); err != nil {
		return nil, nil, err
	}
	var cancel func()
	p.ctx, cancel = context.WithCancel(context.Background())
	var closers []func()
	detach = func() {
		for _, closePort := range closers {
			closePort()
		}
		p.inFlight.wait()
		cancel()
	}
	// A task on the host's own loopback needs no forwards in either direction.
	if lo.Private() {
		if closers, err = p.forwardPorts(lo); err != nil {
			detach()
			return nil, nil, err
		}
	}
	l, err := lo.Listen(0)
	if err != nil {
		detach()
		return nil, nil, fmt.Errorf("opening the proxy's port: %w", err)
	}
	closers = append(closers, func() { l.Close() })

	address := l.Addr().String()
	if !lo.Private() {
		// Any user of the machine can reach this port.
		p.password = rand.Text()
		address = "runclerk:" + p.password + "@" + address
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(p.serveHTTP),
		BaseContext:       func(net.Listener) context.Context { return p.ctx },
		ReadHeaderTimeout: time.Minute,
		MaxHeaderBytes:    64 << 10,
		Protocols:         new(http.Protocols),
		ErrorLog:          slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	server.Protocols.SetHTTP1(true)
	go server.Serve(bound(p.ctx, l)) //nolint:errcheck // It ends when detach closes the listener.
	return p.environment("http://" + address), detach, nil
}

func (p *Proxy) readGrants() error {
	for _, entry := range p.config.Allow {
		d, err := wire.ParseDestination(entry)
		switch {
		case err != nil:
			return err
		case slices.Contains(p.config.PublicOnly, entry):
			p.public = append(p.public, d)
		case !d.Registries:
			p.allow = append(p.allow, d)
		case p.registry == nil:
			p.registry = p.config.Registries.settings(p.config.Env, p.config.Project)
			p.allow = append(p.allow, p.registry.hosts...)
		}
	}
	return nil
}

func (p *Proxy) environment(proxy string) []string {
	env := []string{
		"HTTP_PROXY=" + proxy, "HTTPS_PROXY=" + proxy, "NO_PROXY=" + ownHosts,
		"http_proxy=" + proxy, "https_proxy=" + proxy, "no_proxy=" + ownHosts,
	}
	if len(p.allow)+len(p.public) > 0 {
		// Node's fetch ignores the proxy variables without this. Some versions print a warning about it at every start,
		// so it is set only for tasks that can reach something.
		env = append(env, "NODE_USE_ENV_PROXY=1")
	}
	return env
}
