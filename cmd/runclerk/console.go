package main

import (
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/console"
	"github.com/runclerk/runclerk/ops/gateway"
	"github.com/runclerk/runclerk/orchestrator/client"
)

func (a *app) console() *cobra.Command {
	var port uint16
	var noOpen bool
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Open the web console on loopback, with a one-time link",
		Long: "Open the web console on loopback, with a one-time link. It shows what the other commands would: this machine's\n" +
			"executions, or those of the team server in use. It runs until it is interrupted; Enter prints a new link.",
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT)
			defer stop()
			if _, err := client.Call(ctx, a.client, wire.OpStatus, wire.None{}); err != nil {
				return err
			}
			listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
			if err != nil {
				return fmt.Errorf("%w: choose another --port, or leave it out", err)
			}
			defer listener.Close()
			laptop := console.ForLaptop(console.Config{Stopping: ctx}, a.client)
			newLink := func() string {
				link := "http://" + listener.Addr().String() + laptop.NewLink()
				fmt.Println(link)
				return link
			}
			say("the console is at this link, which works once; Enter prints a new one, and Ctrl-C stops")
			link := newLink()
			if !noOpen && terminal.Is(os.Stdout) {
				defer console.OpenBrowser(link)()
			}
			go func() {
				for _, err := a.stdin.ReadString('\n'); err == nil; _, err = a.stdin.ReadString('\n') {
					newLink()
				}
			}()
			return gateway.Serve(ctx, listener, laptop, func() {})
		},
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "listen on this `PORT`, and not on any free one")
	cmd.Flags().BoolVar(&noOpen, "no-open", false, "only print the link")
	return cmd
}
