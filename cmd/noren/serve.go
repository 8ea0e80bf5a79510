package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/network/budget"
	"github.com/noren/noren/internal/server"
)

type serveOptions struct {
	config   configFlag
	upstream string
	rate     string
	listen   string
	dryRun   bool
}

func serveCommand() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long: `Run the gateway, from a config file or with one limit for each address.
A config with forward_auth answers nginx, Caddy or Traefik instead, or as well.

It reloads on SIGHUP and whenever the config changes, keeping every counter and
connection. On SIGTERM it lets the requests in progress finish.`,
		Example: `  noren serve --upstream http://127.0.0.1:9001 --rate 100/1m
  noren serve -c noren.yaml
  noren serve -c noren.yaml --dry-run`,
		Args: o.config.checkArgs,
		RunE: o.run,
	}
	o.config.addTo(cmd)
	cmd.Flags().StringVar(&o.upstream, "upstream", "", "without a config: the `URL` of the API to protect")
	cmd.Flags().StringVar(&o.rate, "rate", "", "without a config: the `rate` of each address, such as 100/1m")
	cmd.Flags().StringVar(&o.listen, "listen", "", "the `address` to listen on (default: the config's, else "+config.DefaultListen+")")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "count and log, but never delay or refuse")
	return cmd
}

func (o *serveOptions) run(cmd *cobra.Command, _ []string) error {
	load, err := o.configSource(cmd)
	if err != nil {
		return err
	}
	if o.listen != "" {
		o.listen, err = config.ParseListen(o.listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
	}
	loadWithFlags := func() (*config.Config, error) {
		c, err := load()
		if err != nil {
			return nil, err
		}
		if err := o.applyFlags(c); err != nil {
			return nil, err
		}
		return c, nil
	}
	return runServer(cmd, loadWithFlags, nil)
}

// A configLoader returns the config, at the start and at each reload.
type configLoader func() (*config.Config, error)

// configSource chooses between the config file and the flags --upstream and --rate.
func (o *serveOptions) configSource(cmd *cobra.Command) (configLoader, error) {
	given := cmd.Flags().Changed
	switch {
	case !given("upstream") && !given("rate"):
		return o.config.load, nil
	case given("upstream") && given("rate") && !given("config"):
		return func() (*config.Config, error) { return config.PerAddress(o.upstream, o.rate) }, nil
	default:
		return nil, errors.New("give either -c FILE, or both --upstream URL and --rate 100/1m")
	}
}

// applyFlags lets --listen and --dry-run override the config.
func (o *serveOptions) applyFlags(c *config.Config) error {
	if o.listen != "" {
		if !c.HasGateway() {
			return errors.New("--listen has no effect, because without an upstream the gateway stays closed; set forward_auth.listen in the config")
		}
		c.Listen = o.listen
	}
	if o.dryRun {
		return c.MakeDryRun()
	}
	return nil
}

// runServer runs a server until a signal stops it, and reloads it on SIGHUP. Once the
// server listens, onListening runs in a goroutine of its own, unless it is nil.
func runServer(cmd *cobra.Command, load configLoader, onListening func(context.Context, *server.Server)) error {
	budget.SetGoMemoryLimit()
	stop, force := notifyStop(cmd.Context())
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)

	s, err := server.New(server.Options{
		Load:     load,
		Stdout:   cmd.OutOrStdout(),
		Stderr:   cmd.ErrOrStderr(),
		Patience: force,
	})
	if err != nil {
		return err
	}
	if onListening != nil {
		go onListening(stop, s)
	}
	go func() {
		for range reloads {
			s.Reload()
		}
	}()
	return s.Run(stop)
}
