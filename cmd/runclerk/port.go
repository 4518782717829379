package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// portFlags say where a team server listens, and what protects that.
type portFlags struct {
	listen, cert, key string
	behindProxy       bool
	urls              []string
	routes            broker.Cluster

	tls *tls.Config // nil for plain HTTP
}

func (f *portFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8470", "listen on this `ADDR`")
	flags.StringVar(&f.cert, "tls-cert", "", "serve TLS with the certificate chain in this PEM `FILE`")
	flags.StringVar(&f.key, "tls-key", "", "the certificate's private key, in this PEM `FILE`")
	flags.BoolVar(&f.behindProxy, "behind-tls-proxy", false, "state that a proxy terminates TLS, which allows plain HTTP beyond loopback")
	flags.StringSliceVar(&f.urls, "url", nil, "a `URL` by which people reach the server, if the certificate does not name it; links use the first")
	flags.StringVar(&f.routes.Node, "node", "", "this node's `NAME` in a cluster")
	flags.StringVar(&f.routes.Listen, "cluster-listen", "", "listen for the other nodes on this `ADDR`")
	flags.StringVar(&f.routes.Advertise, "cluster-advertise", "", "the `ADDR` at which they reach that, if it differs")
	flags.StringSliceVar(&f.routes.Peers, "peers", nil, "the other nodes' cluster `ADDRS`")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.MarkFlagsRequiredTogether("node", "cluster-listen", "peers")
}

func loopback(address string) bool {
	host, _, _ := net.SplitHostPort(address) // With no host, it means every address.
	return client.Loopback(host)
}

func (f *portFlags) load() error {
	for _, text := range f.urls {
		if u, err := url.Parse(text); err != nil || u.Host == "" {
			return fmt.Errorf("--url must be like https://runclerk.example.com, and is %q", text)
		}
	}
	if f.cert == "" {
		if !loopback(f.listen) && !f.behindProxy {
			return fmt.Errorf("plain HTTP on %s would show tokens and source code to the network: give --tls-cert and --tls-key, "+
				"or --behind-tls-proxy if a proxy terminates TLS", f.listen)
		}
		return nil
	}
	pair, err := tls.LoadX509KeyPair(f.cert, f.key)
	if err != nil {
		return fmt.Errorf("reading --tls-cert and --tls-key: %w", err)
	}
	f.tls = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	f.tls.RootCAs, err = client.Roots(caFile()) // A node dials the others.
	return err
}

func (f *portFlags) open() (net.Listener, error) {
	listener, err := net.Listen("tcp", f.listen)
	if err == nil && f.tls != nil {
		listener = tls.NewListener(listener, f.tls)
	}
	return listener, err
}

func (f *portFlags) knowsHost(host string) bool {
	return strings.HasPrefix(strings.ToLower(f.listen), host+":") && host != "" ||
		f.tls != nil && f.tls.Certificates[0].Leaf.VerifyHostname(host) == nil ||
		slices.ContainsFunc(f.urls, func(text string) bool {
			u, err := url.Parse(text)
			return err == nil && strings.EqualFold(u.Hostname(), host)
		})
}

// url returns the server's address, for links.
func (f *portFlags) url(listener net.Listener) string {
	if len(f.urls) > 0 {
		return strings.TrimSuffix(f.urls[0], "/")
	}
	addr := listener.Addr().(*net.TCPAddr)
	scheme := "http://"
	host, _, _ := net.SplitHostPort(f.listen) // It has been listened on.
	if addr.IP.IsUnspecified() {
		host = "localhost"
	}
	if f.tls != nil {
		cert := f.tls.Certificates[0].Leaf
		if scheme = "https://"; len(cert.DNSNames) > 0 && (addr.IP.IsUnspecified() || cert.VerifyHostname(host) != nil) {
			host = cert.DNSNames[0]
		}
	}
	return scheme + net.JoinHostPort(host, fmt.Sprint(addr.Port))
}

var nodeName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,40}$`)

// cluster returns nil for a single server.
func (f *portFlags) cluster() (*broker.Cluster, error) {
	c := f.routes
	c.Secret, c.TLS = os.Getenv("RUNCLERK_CLUSTER_SECRET"), f.tls.Clone()
	switch {
	case c.Listen == "":
		return nil, nil
	case !nodeName.MatchString(c.Node):
		return nil, errors.New("--node must be at most 40 letters, digits, - and _")
	case len(c.Peers) < 2 || len(c.Peers) > 3:
		return nil, errors.New("a cluster has three nodes: give --peers the other two, or all three")
	case len(c.Secret) < 16:
		return nil, errors.New("set RUNCLERK_CLUSTER_SECRET to the same 16 or more random characters on each node")
	case c.TLS == nil && slices.ContainsFunc(append(c.Peers, c.Listen), func(address string) bool { return !loopback(address) }):
		return nil, errors.New("routes beyond loopback carry the whole log and the cluster's secret: give --tls-cert and --tls-key")
	}
	return &c, nil
}
