package broker

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Cluster describes a broker's place among its peers.
type Cluster struct {
	Node      string
	Listen    string // host:port for the other nodes
	Advertise string // where they reach that, if it differs
	Peers     []string
	Secret    string
	TLS       *tls.Config // nil for none
}

func (c *Cluster) apply(opts *server.Options) error {
	host, portText, err := net.SplitHostPort(c.Listen)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || port == 0 {
		return fmt.Errorf("--cluster-listen must be HOST:PORT, and is %q", c.Listen)
	}
	const user = "route"
	opts.ServerName = c.Node
	// NATS starts no routes unless it also listens for clients. That port takes only tokens of this process.
	opts.DontListen, opts.Host, opts.Port = false, "127.0.0.1", server.RANDOM_PORT
	opts.Cluster = server.ClusterOpts{
		Name: "runclerk", Host: host, Port: int(port), Advertise: c.Advertise, NoAdvertise: true,
		Username: user, Password: c.Secret, AuthTimeout: 5, TLSConfig: c.TLS, TLSTimeout: 5,
		// Detect a paused node soon: until its routes close, it gets its share of reads, which time out.
		PingInterval: time.Second, MaxPingsOut: 3, WriteDeadline: 3 * time.Second,
		Compression: server.CompressionOpts{Mode: server.CompressionOff},
	}
	for _, peer := range c.Peers {
		if _, _, err := net.SplitHostPort(peer); err != nil {
			return fmt.Errorf("each of --peers must be HOST:PORT, and one is %q", peer)
		}
		opts.Routes = append(opts.Routes, &url.URL{Scheme: "nats-route", User: url.UserPassword(user, c.Secret), Host: peer})
	}
	return nil
}

// Leads reports whether this node leads a stream's replicas.
func (b *Broker) Leads(stream string) bool {
	return b.server.JetStreamIsStreamLeader(storeAccount, stream)
}

// Current reports whether this node's replica of a stream hears from a leader, and keeps up with it.
func (b *Broker) Current(stream string) bool {
	return b.server.JetStreamIsStreamCurrent(storeAccount, stream)
}
