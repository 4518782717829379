package node

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/orchestrator/broker"
	"github.com/runclerk/runclerk/orchestrator/client"
)

// A Port says where a team server listens, and what protects that.
type Port struct {
	Listen            string
	CertFile, KeyFile string   // neither, for plain HTTP
	CAFile            string   // more authorities, by which a node knows the others
	BehindProxy       bool     // one that terminates TLS
	URLs              []string // by which people reach the server; links use the first

	tls *tls.Config // set by load; nil for plain HTTP
}

func loopback(address string) bool {
	host, _, _ := net.SplitHostPort(address) // With no host, it means every address.
	return client.Loopback(host)
}

// load checks the settings, and reads the certificate.
func (p *Port) load() error {
	for _, text := range p.URLs {
		if u, err := url.Parse(text); err != nil || u.Host == "" {
			return fmt.Errorf("--url must be like https://runclerk.example.com, and is %q", text)
		}
	}
	if p.CertFile == "" {
		if !loopback(p.Listen) && !p.BehindProxy {
			return fmt.Errorf("plain HTTP on %s would show tokens and source code to the network: give --tls-cert and --tls-key, "+
				"or --behind-tls-proxy if a proxy terminates TLS", p.Listen)
		}
		return nil
	}
	pair, err := tls.LoadX509KeyPair(p.CertFile, p.KeyFile)
	if err != nil {
		return fmt.Errorf("reading --tls-cert and --tls-key: %w", err)
	}
	p.tls = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	p.tls.RootCAs, err = client.Roots(p.CAFile) // A node dials the others.
	return err
}

func (p *Port) open() (net.Listener, error) {
	listener, err := net.Listen("tcp", p.Listen)
	if err == nil && p.tls != nil {
		listener = tls.NewListener(listener, p.tls)
	}
	return listener, err
}

// knowsHost reports whether the server goes by a name, which is in lower case.
func (p *Port) knowsHost(host string) bool {
	return strings.HasPrefix(strings.ToLower(p.Listen), host+":") && host != "" ||
		p.tls != nil && p.tls.Certificates[0].Leaf.VerifyHostname(host) == nil ||
		slices.ContainsFunc(p.URLs, func(text string) bool {
			u, err := url.Parse(text)
			return err == nil && strings.EqualFold(u.Hostname(), host)
		})
}

// url returns the server's address, for links.
func (p *Port) url(listener net.Listener) string {
	if len(p.URLs) > 0 {
		return strings.TrimSuffix(p.URLs[0], "/")
	}
	addr := listener.Addr().(*net.TCPAddr)
	scheme := "http://"
	host, _, _ := net.SplitHostPort(p.Listen) // It has been listened on.
	if addr.IP.IsUnspecified() {
		host = "localhost"
	}
	if p.tls != nil {
		cert := p.tls.Certificates[0].Leaf
		scheme = "https://"
		if len(cert.DNSNames) > 0 && (addr.IP.IsUnspecified() || cert.VerifyHostname(host) != nil) {
			host = cert.DNSNames[0]
		}
	}
	return scheme + net.JoinHostPort(host, fmt.Sprint(addr.Port))
}

var nodeName = lazy.Regexp(`^[A-Za-z0-9_-]{1,40}$`)

// checkCluster returns a cluster's settings with the port's certificate, or nil for a single server.
func checkCluster(c broker.Cluster, portTLS *tls.Config) (*broker.Cluster, error) {
	c.TLS = portTLS.Clone()
	switch {
	case c.Listen == "":
		return nil, nil
	case !nodeName().MatchString(c.Node):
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
