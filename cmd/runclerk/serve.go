package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/ops/node"
	"github.com/runclerk/runclerk/orchestrator/client"
)

func (a *app) serve() *cobra.Command {
	var server node.Server
	var service serviceFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve a team on one port: MCP over HTTP, the CLI, workers and the console",
		Long: "Serve a team on one port: MCP over HTTP at /mcp, the CLI, workers and the console.\n\n" +
			"Make the first token on this machine, with `runclerk token create`. With --node, --cluster-listen, --peers\n" +
			"and RUNCLERK_CLUSTER_SECRET, three of these form a cluster. --slots 0 runs no tasks in this process.",
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT)
			defer context.AfterFunc(ctx, stop)() // A second signal ends the process at once.
			host, err := a.host()
			if err != nil {
				return err
			}
			if err := service.apply(cmd, &host.Config); err != nil {
				return err
			}
			server.Host, server.Shared, server.Stopping = host, node.Shared{Lookup: a.lookup, Allow: service.allow}, stop
			server.Port.CAFile, server.Cluster.Secret = client.CAFile(), os.Getenv("RUNCLERK_CLUSTER_SECRET")
			return server.Run(ctx)
		},
	}
	service.addTo(cmd)
	flags := cmd.Flags()
	flags.StringVar(&server.Port.Listen, "listen", "127.0.0.1:8470", "listen on this `ADDR`")
	flags.StringVar(&server.Port.CertFile, "tls-cert", "", "serve TLS with the certificate chain in this PEM `FILE`")
	flags.StringVar(&server.Port.KeyFile, "tls-key", "", "the certificate's private key, in this PEM `FILE`")
	flags.BoolVar(&server.Port.BehindProxy, "behind-tls-proxy", false, "state that a proxy terminates TLS, which allows plain HTTP beyond loopback")
	flags.StringSliceVar(&server.Port.URLs, "url", nil, "a `URL` by which people reach the server, if the certificate does not name it; links use the first")
	flags.StringVar(&server.Cluster.Node, "node", "", "this node's `NAME` in a cluster")
	flags.StringVar(&server.Cluster.Listen, "cluster-listen", "", "listen for the other nodes on this `ADDR`")
	flags.StringVar(&server.Cluster.Advertise, "cluster-advertise", "", "the `ADDR` at which they reach that, if it differs")
	flags.StringSliceVar(&server.Cluster.Peers, "peers", nil, "the other nodes' cluster `ADDRS`")
	flags.DurationVar(&server.DrainTime, "drain", time.Minute, "on SIGTERM, give this process's tasks this long to finish")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.MarkFlagsRequiredTogether("node", "cluster-listen", "peers")
	return cmd
}
