package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/server"
	"github.com/noren/noren/internal/tool/demo"
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a sample API behind the gateway, and show what to try",
		Example: `  noren demo
  noren demo --listen 127.0.0.1:9090 --admin 127.0.0.1:9091`,
		Args: cobra.NoArgs,
	}
	listen := cmd.Flags().String("listen", config.DefaultListen, "the `address` to listen on; the dashboard then takes a free port, unless --admin names one")
	admin := cmd.Flags().String("admin", config.DefaultAdminListen, "the loopback `address` of the dashboard")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		address, err := config.ParseListen(*listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		if cmd.Flags().Changed("listen") && !cmd.Flags().Changed("admin") {
			*admin = "127.0.0.1:0"
		}
		adminAddress, err := config.ParseListen(*admin)
		if err != nil || !request.IsLoopback(adminAddress) {
			return errors.New("--admin: the demo's dashboard has no token, so write a loopback address such as " + config.DefaultAdminListen)
		}
		listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		api := &http.Server{Handler: http.HandlerFunc(demo.API), ReadHeaderTimeout: time.Minute}
		defer api.Close()
		go func() { _ = api.Serve(listener) }()

		return serve(cmd, func() (*config.Config, error) {
			c, err := demo.Config("http://" + listener.Addr().String())
			if err == nil {
				c.Listen, c.Admin.Listen = address, adminAddress
			}
			return c, err
		}, func(ctx context.Context, s *server.Server) {
			if err := demo.Tour(ctx, cmd.OutOrStdout(), s.URL(), s.AdminURL()); err != nil && ctx.Err() == nil {
				cmd.PrintErrln("noren: the demo's own requests failed:", err)
			}
			demo.Crowd(ctx, s.URL())
		})
	}
	return cmd
}
