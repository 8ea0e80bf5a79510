package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/demo"
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a sample API behind the gateway, and show what to try",
		Example: `  noren demo
  noren demo --listen 127.0.0.1:9090`,
		Args: cobra.NoArgs,
	}
	listen := cmd.Flags().String("listen", config.DefaultListen, "the `address` to listen on")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		address, err := config.ParseListen(*listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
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
				c.Listen = address
			}
			return c, err
		}, func(ctx context.Context, url string) {
			if err := demo.Tour(ctx, cmd.OutOrStdout(), url); err != nil && ctx.Err() == nil {
				cmd.PrintErrln("noren: the demo's own requests failed:", err)
			}
		})
	}
	return cmd
}
