package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/runclerk/runclerk/orchestrator/client"
)

func (a *app) login() *cobra.Command {
	return &cobra.Command{
		Use:   "login URL",
		Short: "Save a team server's URL and your token, which is read from stdin; commands then go there",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			token, err := client.GivenToken()
			if err == nil && token == "" {
				token, err = a.readSecret()
			}
			if err != nil {
				return err
			}
			login := client.Login{Server: args[0], Token: strings.TrimSpace(token), CAFile: client.CAFile()}
			you, err := login.Check(cmd.Context())
			if err != nil {
				return err
			}
			host, err := a.host()
			if err != nil {
				return err
			}
			if err := login.Save(host.Dir); err != nil {
				return err
			}
			say("logged in as %s, with the role %s; RUNCLERK_SERVER=local runs a command on this machine", you.Name, you.Role)
			return nil
		},
	}
}

func (a *app) logout() *cobra.Command {
	return &cobra.Command{
		Use:   "logout",
		Short: "Forget the saved team server; commands then run on this machine",
		Args:  takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			dir, err := a.dataDir()
			if err != nil {
				return err
			}
			return client.Logout(dir)
		},
	}
}
