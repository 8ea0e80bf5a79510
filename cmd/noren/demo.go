package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/server"
	"github.com/noren/noren/internal/tool/demo"
)

type demoOptions struct {
	listen string
	admin  string
}

func demoCommand() *cobra.Command {
	var o demoOptions
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a sample API behind the gateway, and show what to try",
		Example: `  noren demo
  noren demo --listen 127.0.0.1:9090 --admin 127.0.0.1:9091`,
		Args: cobra.NoArgs,
		RunE: o.run,
	}
	cmd.Flags().StringVar(&o.listen, "listen", config.DefaultListen, "the `address` to listen on; the dashboard then takes a free port, unless --admin names one")
	cmd.Flags().StringVar(&o.admin, "admin", config.DefaultAdminListen, "the loopback `address` of the dashboard")
	return cmd
}

func (o *demoOptions) run(cmd *cobra.Command, _ []string) error {
	gatewayAddress, adminAddress, err := o.addresses(cmd)
	if err != nil {
		return err
	}

	apiListener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	sample := demo.NewAPI()
	api := &http.Server{Handler: sample, ReadHeaderTimeout: time.Minute}
	defer api.Close()
	go func() { _ = api.Serve(apiListener) }()

	// Reports and grants need a state file.
	stateDir, err := os.MkdirTemp("", "noren-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stateDir)

	load := func() (*config.Config, error) {
		c, err := demo.Config("http://" + apiListener.Addr().String())
		if err != nil {
			return nil, err
		}
		c.Store.Path = filepath.Join(stateDir, "noren.db")
		c.Listen = gatewayAddress
		c.Admin.Listen = adminAddress
		return c, nil
	}
	sendTraffic := func(ctx context.Context, s *server.Server) {
		err := demo.Tour(ctx, cmd.OutOrStdout(), s.URL(), s.AdminURL())
		if err != nil && ctx.Err() == nil {
			cmd.PrintErrln("noren: the demo's own requests failed:", err)
		}
		sample.SimulateTraffic(ctx, s.URL())
	}
	return runServer(cmd, load, sendTraffic)
}

// addresses returns where the gateway and its dashboard are to listen.
func (o *demoOptions) addresses(cmd *cobra.Command) (gateway, dashboard string, err error) {
	gateway, err = config.ParseListen(o.listen)
	if err != nil {
		return "", "", fmt.Errorf("--listen: %w", err)
	}
	if cmd.Flags().Changed("listen") && !cmd.Flags().Changed("admin") {
		return gateway, "127.0.0.1:0", nil
	}
	dashboard, err = config.ParseListen(o.admin)
	if err != nil || !request.IsLoopback(dashboard) {
		return "", "", errors.New("--admin: the demo's dashboard has no token, so write a loopback address such as " + config.DefaultAdminListen)
	}
	return gateway, dashboard, nil
}
