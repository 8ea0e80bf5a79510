package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/network/budget"
	"github.com/noren/noren/internal/server"
)

func serveCommand() *cobra.Command {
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
	}
	file := addConfigFlag(cmd)
	upstream := cmd.Flags().String("upstream", "", "without a config: the `URL` of the API to protect")
	rate := cmd.Flags().String("rate", "", "without a config: the `rate` of each address, such as 100/1m")
	listen := cmd.Flags().String("listen", "", "the `address` to listen on (default: the config's, else "+config.DefaultListen+")")
	dryRun := cmd.Flags().Bool("dry-run", false, "count and log, but never delay or refuse")
	cmd.Args = file.validArgs

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		load := file.load
		if given := cmd.Flags().Changed; given("upstream") || given("rate") {
			if !given("upstream") || !given("rate") || given("config") {
				return errors.New("give either -c FILE, or both --upstream URL and --rate 100/1m")
			}
			load = func() (*config.Config, error) { return config.PerAddress(*upstream, *rate) }
		}
		if *listen != "" {
			if *listen, err = config.ParseListen(*listen); err != nil {
				return fmt.Errorf("--listen: %w", err)
			}
		}
		return serve(cmd, func() (*config.Config, error) {
			c, err := load()
			if err != nil {
				return nil, err
			}
			if *listen != "" && !c.HasGateway() {
				return nil, errors.New("--listen has no effect, because without an upstream the gateway stays closed; set forward_auth.listen in the config")
			}
			c.Listen, c.DryRun = cmp.Or(*listen, c.Listen), c.DryRun || *dryRun
			return c, nil
		}, func(context.Context, *server.Server) {})
	}
	return cmd
}

// serve runs a server until a signal stops it. It starts ready once the server listens.
func serve(cmd *cobra.Command, load func() (*config.Config, error), ready func(context.Context, *server.Server)) error {
	budget.LimitGarbage()
	ctx, patience := untilSignal(cmd)
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)

	s, err := server.New(server.Options{Load: load, Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr(), Patience: patience})
	if err != nil {
		return err
	}
	go ready(ctx, s)
	go func() {
		for range hangUps {
			s.Reload()
		}
	}()
	return s.Run(ctx)
}

// signalEcho is how soon after a signal another is taken for the same. Wrappers such
// as timeout send one to the process and one to its group.
const signalEcho = 250 * time.Millisecond

// untilSignal returns contexts that end on the first Ctrl-C or SIGTERM, and on the second.
func untilSignal(cmd *cobra.Command) (first, second context.Context) {
	signal.Ignore(syscall.SIGPIPE) // a log reader that exits must not take the process with it
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	second, endSecond := context.WithCancel(cmd.Context())
	first, endFirst := context.WithCancel(second)
	go func() {
		<-signals
		endFirst()
		for began := time.Now(); time.Since(began) < signalEcho; {
			<-signals
		}
		endSecond()
	}()
	return first, second
}
